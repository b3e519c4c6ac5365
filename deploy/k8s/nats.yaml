apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: baton-nats
spec:
  serviceName: baton-nats
  replicas: 3
  # No server is healthy until there is a quorum, so they cannot start in turn.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: baton-nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: baton-nats
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Or a tainted control-plane node counts as an empty place to spread to.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: baton-nats
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: baton-nats
      containers:
        - name: nats
          image: nats:2.15.3-alpine
          command: [nats-server]
          args: [--config, /etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            - name: CLIENT_PASSWORD
              valueFrom:
                secretKeyRef: {name: baton-nats-passwords, key: client}
            - name: ROUTE_PASSWORD
              valueFrom:
                secretKeyRef: {name: baton-nats-passwords, key: route}
            # NATS parses a variable's value, and would take 12e3 for a number.
            - name: QUOTED_CLIENT_PASSWORD
              value: '"$(CLIENT_PASSWORD)"'
            - name: QUOTED_ROUTE_PASSWORD
              value: '"$(ROUTE_PASSWORD)"'
            # NATS expands no variable inside a string, so Kubernetes does.
            - name: ROUTES
              value: >-
                ["nats://route:$(ROUTE_PASSWORD)@baton-nats-0.baton-nats:6222",
                "nats://route:$(ROUTE_PASSWORD)@baton-nats-1.baton-nats:6222",
                "nats://route:$(ROUTE_PASSWORD)@baton-nats-2.baton-nats:6222"]
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # This passes once every stream has caught up, so a rolling update never
          # stops one server while another is still behind.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          # A restart does not cure a lost quorum, so this does not ask for one.
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /var/lib/nats}
      volumes:
        - name: config
          configMap:
            name: baton-nats-config
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: v1
kind: Service
metadata:
  name: baton-nats
spec:
  clusterIP: None
  # The servers have to find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: baton-nats
  ports:
    - {name: client, port: 4222, targetPort: client}
    - {name: route, port: 6222, targetPort: route}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: baton-nats
