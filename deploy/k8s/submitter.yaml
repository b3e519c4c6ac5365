apiVersion: apps/v1
kind: Deployment
metadata:
  name: baton-submitter
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: baton-submitter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: baton-submitter
    spec:
      automountServiceAccountToken: false
      # Service links would be BATON_* variables, which Baton reads as flags.
      enableServiceLinks: false
      # Shutdown takes up to the drain delay and 40 s more.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: baton-submitter
      containers:
        - name: submitter
          image: baton-submitter:dev
          args:
            - --config=/etc/baton/config/baton.yaml
            - --grpc-addr=0.0.0.0:50051
            - --http-addr=0.0.0.0:8080
            - --nats-replicas=3
            - --log-format=json
            # Long enough for the pod to leave its Service before it refuses calls.
            - --drain-delay=5s
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            - name: BATON_API_KEY
              valueFrom:
                secretKeyRef: {name: baton-api-keys, key: submitter}
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: baton-nats-passwords, key: client}
            - name: BATON_NATS_URL
              value: "nats://baton:$(NATS_PASSWORD)@baton-nats-0.baton-nats:4222,\
                nats://baton:$(NATS_PASSWORD)@baton-nats-1.baton-nats:4222,\
                nats://baton:$(NATS_PASSWORD)@baton-nats-2.baton-nats:4222"
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # This passes while NATS is away, which a restart would not cure.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            # Opening a keystore of the standard strength takes 256 MiB.
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/baton/config, readOnly: true}
            - {name: keys, mountPath: /etc/baton/keys, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: baton-config, defaultMode: 0440}
        - name: keys
          secret: {secretName: baton-keys, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: baton-submitter
spec:
  selector:
    app.kubernetes.io/name: baton-submitter
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton-submitter
spec:
  maxUnavailable: 1
  # Every pod is unready while NATS is away, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: baton-submitter
