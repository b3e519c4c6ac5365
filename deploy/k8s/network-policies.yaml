# Selecting a pod denies it everything that no policy allows.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: baton-default
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: baton
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: baton-services
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [baton-submitter, baton-poller]}
  policyTypes: [Ingress, Egress]
  ingress:
    # The label is the namespace's, since anyone who can make a pod can label it.
    - from:
        - namespaceSelector:
            matchLabels:
              baton-client: "true"
      ports:
        - port: 50051
        - port: 50052
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 8080
        - port: 8081
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: baton-nats
      ports:
        - port: 4222
    # RPC providers, and remote signers. A policy cannot name them by host.
    - ports:
        - port: 443
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: baton-nats
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: baton-nats
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [baton-submitter, baton-poller]}
      ports:
        - port: 4222
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: baton-nats
      ports:
        - port: 6222
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: baton-nats
      ports:
        - port: 6222
