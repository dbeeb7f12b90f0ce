global:
  # The charts of `make dist` have their image here. In a checkout, set the reference that `make image IMAGE=REPOSITORY` prints.
  image: ""
  # The repository into which `lading import` has copied that image.
  imagePrefix: ""
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  logLevel: info
  # PEM CA certificates to trust in addition to the public ones, for a private registry, Git server or proxy.
  caCertificates: ""
  proxy:
    url: ""
    # Hosts, .domains and CIDRs that bypass the proxy. The cluster's own API server always does.
    except: []
  monitoring:
    # Create a PodMonitor and a PrometheusRule for the Prometheus Operator.
    enabled: false
    # Labels for those two objects, to match the selectors of your Prometheus.
    labels: {}
    disabledAlerts: []

# An agent for the hub's own cluster. It accepts every value of the lading-agent chart, and requires agent.trust.
agent:
  enabled: false
  cluster: local
  hub:
    local: true

# Namespaces to serve as environments, in the order of promotion, such as [dev, staging, production]. The chart creates
# those that are missing. The release's own namespace is always served, and is last unless it is listed.
environments: []

# Only the leader is active. A second replica makes failover faster when a node fails.
replicas: 1
# The time without a report after which a cluster is marked offline.
offlineAfter: 3m
# The maximum heartbeats per second from the clusters of one environment. A larger fleet gets a longer heartbeat interval. 0 disables the limit.
heartbeatRate: 25

# Enrolls clusters that have a token, renews credentials, and reconnects agents after lading restore. It runs in its own pod and account.
issuer:
  enabled: false
  # The URL at which the clusters reach the Service lading-issuer. Agents keep it, so use a DNS name that can move to another hub.
  url: ""
  # The URL at which the clusters reach the API server, and its PEM CA if that is not the cluster's own.
  hubURL: ""
  hubCA: ""
  # The lifetime of an agent's token, which it renews after half of that.
  tokenLifetime: 2160h
  # The Service has the port of url. Nothing in front of it may terminate TLS.
  service:
    type: LoadBalancer
    nodePort: 0
    annotations: {}

# Call a webhook when a rollout completes, fails, halts or rolls back.
notifications:
  # The name of a Secret with the webhook URL under the key url.
  existingSecret: ""
  # generic or slack
  format: generic

# Git repositories to push, sign and deploy from, by name. Each runs in its own pod.
gitSync: {}
#  shop:                       # also the prefix of derived bundle names
#    url: https://git.example.com/shop.git
#    repository: registry.example.com/shop
#    branch: main              # or tag
#    paths: [apps/*]
#    application: shop         # deliver each commit as one application
#    prune: true               # uninstall the application's members that are deleted from Git
#    interval: 1m
#    clusterSelector: env=prod # or allClusters: true; the target clusters
#    keySecret: shop-key       # keys cosign.key and cosign.password; or keyURI, for a KMS
#    signIntents: true         # sign a deployment intent for each deploy
#    pushSecret: shop-registry # of type kubernetes.io/dockerconfigjson
#    username: ci
#    passwordSecret: shop-git  # key password; or sshSecret, with the keys ssh-privatekey and known_hosts
#    webhookSecret: shop-hook  # key token; adds the Service lading-git-sync-shop
#    extraArgs: []

crds:
  install: true
# With the CRDs, install an admission policy that keeps a client from recording a change under another user's name.
auditPolicy: true
# With the CRDs, install API Priority and Fairness objects, so that agents which all connect at once cannot overload the API server.
flowControl:
  enabled: true
  # The agents' share of the API server's concurrent requests. Kubernetes' own priority levels have about 245 together.
  agentShares: 10

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 2Gi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
priorityClassName: ""
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
