---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundles.lading.dev
spec:
  group: lading.dev
  names:
    categories:
    - lading
    kind: Bundle
    listKind: BundleList
    plural: bundles
    shortNames:
    - lbundle
    singular: bundle
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.counts.targeted
      name: Targets
      type: integer
    - jsonPath: .status.counts.ready
      name: Ready
      type: integer
    - jsonPath: .status.counts.failed
      name: Failed
      type: integer
    - jsonPath: .status.counts.offline
      name: Offline
      type: integer
    - jsonPath: .spec.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Bundle references a signed artifact by digest, and selects the clusters that should run it. Its name must equal the
          name in the artifact, and has at most 63 characters. Deleting a Bundle uninstalls nothing; `lading remove` does.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: BundleSpec is the desired revision, its target clusters and
              its rollout strategy.
            properties:
              cause:
                description: 'Cause is the command that created this revision: `deploy`,
                  `promote`, `rollback`, `redeploy`, `resume` or `remove`.'
                maxLength: 16
                type: string
              commit:
                description: Commit is the source commit from which the artifact was
                  built.
                maxLength: 80
                type: string
              digest:
                description: Digest is the digest of the artifact's manifest. A tag
                  is not accepted, because tags are mutable.
                maxLength: 71
                pattern: ^sha256:[a-f0-9]{64}$
                type: string
              excuseSilentBefore:
                description: |-
                  ExcuseSilentBefore is a Unix time in milliseconds. Offline clusters that last reported before it do not count
                  against `maxUnavailable`. `lading promote` sets it.
                format: int64
                type: integer
              fallback:
                description: 'Fallback is the intent''s fallback: the only digest
                  to which clusters can roll back without a new intent.'
                maxLength: 71
                type: string
              intent:
                description: Intent is the digest of the newest deployment intent,
                  which is in `repository`. A command with a signing key sets it.
                maxLength: 71
                pattern: ^sha256:[a-f0-9]{64}$
                type: string
              paused:
                description: Paused keeps every cluster on the revision and the cluster
                  facts that it has already been assigned.
                type: boolean
              pins:
                description: Pins keep single clusters on other artifacts than the
                  current revision's. `lading pin` sets them.
                items:
                  description: Pin keeps one cluster on one artifact, whatever the
                    Bundle's revision is.
                  properties:
                    cluster:
                      description: Cluster is the name of the Cluster. The pin applies
                        while the Bundle targets it.
                      maxLength: 63
                      type: string
                    digest:
                      description: Digest is the digest of the artifact's manifest.
                        A tag is not accepted, because tags are mutable.
                      maxLength: 71
                      pattern: ^sha256:[a-f0-9]{64}$
                      type: string
                    redeploy:
                      description: Redeploy replaces `spec.redeploy` for this cluster.
                      format: int64
                      type: integer
                    repository:
                      description: |-
                        Repository is the OCI repository of the artifact, such as `registry.example.com/shop/bundles`, without a tag or
                        digest.
                      maxLength: 255
                      pattern: ^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+$
                      type: string
                    sequence:
                      description: Sequence replaces `spec.sequence` for this cluster
                        while it is higher.
                      format: int64
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                  required:
                  - cluster
                  - digest
                  - repository
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
              promotion:
                description: Promotion lets one revision proceed past approvals, soak
                  periods or maintenance windows. `lading promote` sets it.
                properties:
                  all:
                    description: All promotes the revision to every partition.
                    type: boolean
                  digest:
                    description: Digest is the digest of the promoted revision.
                    maxLength: 71
                    type: string
                  ignoreWindows:
                    description: IgnoreWindows allows the revision to roll out outside
                      maintenance windows.
                    type: boolean
                  partition:
                    description: Partition is the name of a partition that is approved
                      and no longer waits for earlier partitions.
                    maxLength: 63
                    type: string
                  sequence:
                    description: Sequence is the sequence number of the promoted revision.
                    format: int64
                    type: integer
                required:
                - digest
                type: object
              redeploy:
                description: Redeploy forces a Helm upgrade on each cluster whenever
                  its value changes. `lading redeploy` sets it.
                format: int64
                type: integer
              remove:
                description: Remove uninstalls the bundle from every cluster that
                  has it.
                type: boolean
              removeFrom:
                description: |-
                  RemoveFrom lists clusters that are no longer targeted and should uninstall the bundle. `lading remove --orphans`
                  sets it, and the next deploy clears it. It applies to each cluster once: see `status.progress.removedFrom`.
                items:
                  maxLength: 63
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              removeFromSequence:
                description: |-
                  RemoveFromSequence identifies the request in `removeFrom`, and increases with each one. The request does not
                  uninstall a revision whose sequence is above both this and `sequence`.
                format: int64
                minimum: 0
                type: integer
              removeUntargeted:
                description: |-
                  RemoveUntargeted uninstalls the bundle from a cluster that stops matching `targets`, within
                  `rollout.maxUnavailable`.
                type: boolean
              repository:
                description: |-
                  Repository is the OCI repository of the artifact, such as `registry.example.com/shop/bundles`, without a tag or
                  digest.
                maxLength: 255
                pattern: ^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+$
                type: string
              rollout:
                description: |-
                  Rollout is the strategy with which a new revision is rolled out. If it is unset, all online targets are updated at
                  once.
                properties:
                  autoPartitionSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      AutoPartitionSize is the size of automatic partitions, as a number or a percentage of the targets. They are used
                      only if `partitions` is empty. 0 disables them. The default is 25% if `maxUnavailable` or `autoPartitionThreshold`
                      is set, and 0 otherwise.
                    maxLength: 4
                    pattern: ^[0-9]{1,3}%$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 1000000, or a percentage
                      rule: type(self) in [string] || (self >= 0 && self <= 1000000)
                  autoPartitionThreshold:
                    description: |-
                      AutoPartitionThreshold is the minimum number of targets for automatic partitions. The default is 0 if
                      `autoPartitionSize` is set, and 200 otherwise.
                    format: int32
                    minimum: 0
                    type: integer
                  maxFailures:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxFailures is the number or percentage of failed clusters that `onFailure` and each partition tolerate. The default
                      is 0.
                    maxLength: 4
                    pattern: ^[0-9]{1,3}%$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 1000000, or a percentage
                      rule: type(self) in [string] || (self >= 0 && self <= 1000000)
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxUnavailable is the maximum number of clusters that may be updating or failed at once, as a number or a percentage
                      of the targets. By default there is no limit.
                    maxLength: 4
                    pattern: ^[0-9]{1,3}%$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 1000000, or a percentage
                      rule: type(self) in [string] || (self >= 0 && self <= 1000000)
                  maxUnavailablePartitions:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxUnavailablePartitions is the number or percentage of partitions that may be unfinished when a later one starts.
                      The default is 0.
                    maxLength: 4
                    pattern: ^[0-9]{1,3}%$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 1000000, or a percentage
                      rule: type(self) in [string] || (self >= 0 && self <= 1000000)
                  onFailure:
                    description: |-
                      OnFailure is the action when more than `maxFailures` clusters fail. `Continue`, the default, proceeds within
                      `maxUnavailable`. `Halt` stops the rollout until `lading resume` or a new revision. `Rollback` halts and returns the
                      updated clusters to the last known good revision.
                    enum:
                    - Continue
                    - Halt
                    - Rollback
                    type: string
                  partitions:
                    description: Partitions are the stages of the rollout, in order.
                      Clusters that no partition selects are updated last.
                    items:
                      description: Partition is one stage of a rollout. A cluster
                        belongs to the first partition that selects it.
                      properties:
                        clusterGroup:
                          description: ClusterGroup selects the members of the ClusterGroup
                            with this name.
                          maxLength: 253
                          type: string
                        clusterGroupSelector:
                          description: ClusterGroupSelector selects the members of
                            the ClusterGroups whose labels match.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        clusterName:
                          description: ClusterName selects one cluster, by its name
                            or by its label `management.cattle.io/cluster-display-name`.
                          maxLength: 253
                          type: string
                        clusterSelector:
                          description: ClusterSelector selects clusters by label.
                            An empty selector matches every cluster.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        maxUnavailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            MaxUnavailable is the maximum number or percentage of this partition's clusters that may be updating or failed at
                            once.
                          maxLength: 4
                          pattern: ^[0-9]{1,3}%$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be from 0 to 1000000, or a percentage
                            rule: type(self) in [string] || (self >= 0 && self <=
                              1000000)
                        name:
                          description: |-
                            Name identifies the partition in the status and in `lading promote --partition`. The default is `partition-N`, where
                            N counts from 1.
                          maxLength: 63
                          type: string
                        requireApproval:
                          description: RequireApproval makes each revision wait for
                            `lading promote` before it starts on this partition.
                          type: boolean
                        soak:
                          description: Soak overrides the rollout's `soak` for this
                            partition.
                          maxLength: 32
                          type: string
                        windows:
                          description: Windows override the rollout's `windows` for
                            this partition.
                          items:
                            description: Window is a recurring maintenance window.
                            properties:
                              cron:
                                description: Cron is the start of the window, as a
                                  cron expression with five fields, such as `0 2 *
                                  * 1-5`.
                                maxLength: 100
                                type: string
                              duration:
                                description: Duration is the length of the window,
                                  such as `2h`.
                                maxLength: 32
                                type: string
                              timeZone:
                                description: TimeZone is the IANA time zone of `cron`,
                                  such as `Europe/Berlin`. The default is UTC.
                                maxLength: 64
                                type: string
                            required:
                            - cron
                            - duration
                            type: object
                          maxItems: 10
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                  soak:
                    description: |-
                      Soak is the time for which each partition must stay healthy before it passes, such as `30m`. By default there is no
                      soak period.
                    maxLength: 32
                    type: string
                  windows:
                    description: |-
                      Windows are the maintenance windows in which clusters may start an update. If there are none, clusters may start at
                      any time.
                    items:
                      description: Window is a recurring maintenance window.
                      properties:
                        cron:
                          description: Cron is the start of the window, as a cron
                            expression with five fields, such as `0 2 * * 1-5`.
                          maxLength: 100
                          type: string
                        duration:
                          description: Duration is the length of the window, such
                            as `2h`.
                          maxLength: 32
                          type: string
                        timeZone:
                          description: TimeZone is the IANA time zone of `cron`, such
                            as `Europe/Berlin`. The default is UTC.
                          maxLength: 64
                          type: string
                      required:
                      - cron
                      - duration
                      type: object
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              sequence:
                description: |-
                  Sequence orders revisions: an agent rejects a lower sequence than it has seen. The CLI sets it to the current Unix
                  time in milliseconds, or above its previous value and `status.highestSequence` if those are higher. If you write
                  Bundles by other means, increase it with each change of `digest`, `targets` or `remove`. Protection against a
                  restored backup, and updating clusters to the last known good revision, both depend on it.
                format: int64
                maximum: 9007199254740991
                minimum: 0
                type: integer
              targets:
                description: Targets select the clusters that should run the bundle.
                  A cluster must match at least one entry.
                items:
                  description: Target selects clusters. Every field that is set must
                    match. A target with no field set matches nothing.
                  properties:
                    clusterGroup:
                      description: ClusterGroup selects the members of the ClusterGroup
                        with this name.
                      maxLength: 253
                      type: string
                    clusterGroupSelector:
                      description: ClusterGroupSelector selects the members of the
                        ClusterGroups whose labels match.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    clusterName:
                      description: ClusterName selects one cluster, by its name or
                        by its label `management.cattle.io/cluster-display-name`.
                      maxLength: 253
                      type: string
                    clusterSelector:
                      description: ClusterSelector selects clusters by label. An empty
                        selector matches every cluster.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              unpinned:
                description: Unpinned lists the clusters whose pins were deleted.
                  `lading unpin` sets it, and the next revision clears it.
                items:
                  description: Unpin records that a cluster's pin was deleted during
                    the current revision.
                  properties:
                    cluster:
                      description: Cluster is the name of the Cluster.
                      maxLength: 63
                      type: string
                    sequence:
                      description: Sequence replaces `spec.sequence` for this cluster
                        while it is higher. It is above the sequence of the pin.
                      format: int64
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                  required:
                  - cluster
                  - sequence
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
            required:
            - digest
            - repository
            type: object
            x-kubernetes-validations:
            - message: this update drops spec.pins; upgrade the lading CLI, or run
                lading unpin
              rule: '!has(oldSelf.pins) || size(oldSelf.pins) == 0 || has(self.pins)
                || has(self.unpinned) || (has(self.remove) && self.remove)'
          status:
            default:
              observedGeneration: 0
            description: |-
              BundleStatus summarizes the Bundle's clusters. Its size does not depend on their number. A change of state is
              written immediately. A change of only the counts is delayed by one second, plus one for every 500 clusters and for
              every 10 bundles that are rolling out.
            properties:
              conditions:
                description: |-
                  Conditions follow the kstatus conventions. `Ready` is always present; `Reconciling`, `Stalled` and `Drifted` are
                  present while they are true.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              counts:
                description: Counts has the exact number of clusters in each state.
                properties:
                  drifted:
                    description: Drifted counts those that run the current revision
                      and whose live objects differ from it.
                    format: int32
                    type: integer
                  failed:
                    description: Failed counts those that are online and have failed
                      on the current revision.
                    format: int32
                    type: integer
                  offline:
                    description: Offline counts those whose state is unknown because
                      the cluster has stopped reporting.
                    format: int32
                    type: integer
                  orphaned:
                    description: Orphaned counts those that are still deployed although
                      the Bundle no longer targets the cluster.
                    format: int32
                    type: integer
                  pinned:
                    description: |-
                      Pinned counts those that are healthy on a pinned artifact. Any other pinned cluster counts under its state on that
                      artifact.
                    format: int32
                    type: integer
                  progressing:
                    description: Progressing counts those that have been assigned
                      the current revision and are not healthy on it yet.
                    format: int32
                    type: integer
                  ready:
                    description: Ready counts those that are healthy on the current
                      revision.
                    format: int32
                    type: integer
                  targeted:
                    description: Targeted is the sum of all other counts except `orphaned`.
                    format: int32
                    type: integer
                  waiting:
                    description: Waiting counts those that are online and have not
                      been assigned the current revision yet.
                    format: int32
                    type: integer
                type: object
              highestSequence:
                description: |-
                  HighestSequence is set while a cluster has a sequence that is ahead of `spec.sequence`, and is the highest of
                  these. The CLI gives the next revision a higher one.
                format: int64
                type: integer
              history:
                description: History lists the most recent revisions, starting with
                  the current one.
                items:
                  description: Revision is the current or an earlier revision of a
                    Bundle.
                  properties:
                    cause:
                      description: Cause is the revision's `spec.cause`.
                      type: string
                    commit:
                      description: Commit is the revision's `spec.commit`.
                      type: string
                    digest:
                      description: Digest is the digest of the artifact's manifest.
                        A tag is not accepted, because tags are mutable.
                      maxLength: 71
                      pattern: ^sha256:[a-f0-9]{64}$
                      type: string
                    outcome:
                      description: Outcome is `Complete`, `Halted` or `RolledBack`,
                        or empty if the rollout reached none of these.
                      type: string
                    repository:
                      description: |-
                        Repository is the OCI repository of the artifact, such as `registry.example.com/shop/bundles`, without a tag or
                        digest.
                      maxLength: 255
                      pattern: ^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+$
                      type: string
                    sequence:
                      description: Sequence is the revision's `spec.sequence`.
                      format: int64
                      type: integer
                    time:
                      description: Time is when the controller first observed the
                        revision.
                      format: date-time
                      type: string
                  required:
                  - digest
                  - repository
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              hold:
                description: Hold is what blocks the rollout. `lading promote` reads
                  it to decide what to override.
                properties:
                  partition:
                    description: Partition is the partition that `lading promote`
                      would start.
                    type: string
                  reason:
                    description: Reason is the cause, as a reason of the `Ready` condition.
                    type: string
                  silentBefore:
                    description: |-
                      SilentBefore is set if unreachable clusters that count against `maxUnavailable` are part of the cause. It is the
                      value of `spec.excuseSilentBefore` that would exclude them.
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              observedStatusRequest:
                description: |-
                  ObservedStatusRequest is the value of the annotation `lading.dev/status-request` when this status was computed.
                  `--wait` increments the annotation, to get a status that is newer than the command.
                format: int64
                type: integer
              omittedProblems:
                description: OmittedProblems is the number of groups that did not
                  fit in `problems`. `lading status` shows all groups.
                format: int32
                type: integer
              pins:
                description: Pins has the state of each pinned cluster that the Bundle
                  targets.
                items:
                  description: PinStatus is the state of a pinned cluster.
                  properties:
                    cluster:
                      description: Cluster is the name of the Cluster.
                      type: string
                    message:
                      description: Message is the start of the cluster's message.
                      type: string
                    reason:
                      description: Reason is the cause of the state.
                      type: string
                    state:
                      description: |-
                        State is `Pinned` if the cluster is healthy on the pinned artifact, and otherwise `Progressing`, `Failed`,
                        `Drifted`, `Waiting` or `Offline`.
                      type: string
                  required:
                  - cluster
                  - state
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              problems:
                description: Problems lists the most common current failures and drift,
                  grouped by cause.
                items:
                  description: Problem is a group of clusters that have failed, have
                    drifted or are not healthy, with the same cause.
                  properties:
                    clusters:
                      description: Clusters lists the names of the first three clusters
                        in the group, or in `progress.failures` the first 20.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    count:
                      description: Count is the number of clusters in the group.
                      format: int32
                      type: integer
                    message:
                      description: Message is the message of the first cluster in
                        the group.
                      type: string
                    reason:
                      description: Reason is the reason that these clusters report.
                      type: string
                    truncated:
                      description: Truncated is true if `message` was shortened. The
                        cluster's Report and Release have more of it.
                      type: boolean
                  required:
                  - count
                  - reason
                  type: object
                maxItems: 5
                type: array
                x-kubernetes-list-type: atomic
              progress:
                description: Progress is the state of the current revision's rollout,
                  from which a restarted controller continues.
                properties:
                  complete:
                    description: Complete is true once every partition has passed.
                      Offline clusters are updated when they reconnect.
                    type: boolean
                  digest:
                    description: Digest is the digest of the revision that the other
                      fields describe.
                    type: string
                  failures:
                    description: Failures are the failures at the time of `halt`,
                      which a rollback erases from the clusters' Reports.
                    items:
                      description: Problem is a group of clusters that have failed,
                        have drifted or are not healthy, with the same cause.
                      properties:
                        clusters:
                          description: Clusters lists the names of the first three
                            clusters in the group, or in `progress.failures` the first
                            20.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        count:
                          description: Count is the number of clusters in the group.
                          format: int32
                          type: integer
                        message:
                          description: Message is the message of the first cluster
                            in the group.
                          type: string
                        reason:
                          description: Reason is the reason that these clusters report.
                          type: string
                        truncated:
                          description: Truncated is true if `message` was shortened.
                            The cluster's Report and Release have more of it.
                          type: boolean
                      required:
                      - count
                      - reason
                      type: object
                    maxItems: 5
                    type: array
                    x-kubernetes-list-type: atomic
                  halt:
                    description: |-
                      Halt describes the failure that stopped the rollout under the `onFailure` policy `Halt` or `Rollback`. It stays set
                      if the clusters recover.
                    type: string
                  passed:
                    description: |-
                      Passed is the number of partitions, counted from the first, that have been updated and have finished their soak
                      period.
                    format: int32
                    type: integer
                  removeFromSequence:
                    description: RemoveFromSequence is the `spec.removeFromSequence`
                      that `removedFrom` describes.
                    format: int64
                    type: integer
                  removedFrom:
                    description: |-
                      RemovedFrom lists the clusters to which `spec.removeFrom` no longer applies, because they have completed or
                      rejected the removal, or have been targeted again.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  sequence:
                    description: Sequence is the sequence number of that revision.
                    format: int64
                    type: integer
                  soakingSince:
                    description: SoakingSince is the time at which the next partition
                      became healthy.
                    format: date-time
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              proven:
                description: 'Proven is the last known good revision: the newest one
                  whose rollout completed.'
                properties:
                  cause:
                    description: Cause is the revision's `spec.cause`.
                    type: string
                  commit:
                    description: Commit is the revision's `spec.commit`.
                    type: string
                  digest:
                    description: Digest is the digest of the artifact's manifest.
                      A tag is not accepted, because tags are mutable.
                    maxLength: 71
                    pattern: ^sha256:[a-f0-9]{64}$
                    type: string
                  outcome:
                    description: Outcome is `Complete`, `Halted` or `RolledBack`,
                      or empty if the rollout reached none of these.
                    type: string
                  repository:
                    description: |-
                      Repository is the OCI repository of the artifact, such as `registry.example.com/shop/bundles`, without a tag or
                      digest.
                    maxLength: 255
                    pattern: ^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+$
                    type: string
                  sequence:
                    description: Sequence is the revision's `spec.sequence`.
                    format: int64
                    type: integer
                  time:
                    description: Time is when the controller first observed the revision.
                    format: date-time
                    type: string
                required:
                - digest
                - repository
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a Bundle's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
