# A rollout that goes to canary clusters first, and to the rest after lading promote hours.
name: hours
defaultNamespace: hours
rolloutStrategy:
  maxUnavailable: 2
  onFailure: Rollback
  partitions:
    - name: canary
      clusterSelector:
        matchLabels:
          ring: canary
    - name: production
      clusterSelector:
        matchLabels:
          env: prod
      requireApproval: true
