---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: assignments.lading.dev
spec:
  group: lading.dev
  names:
    categories:
    - lading
    kind: Assignment
    listKind: AssignmentList
    plural: assignments
    shortNames:
    - lassignment
    singular: assignment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.generation
      name: Generation
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Assignment is what the hub wants of the Cluster of the same name.
          Only the controller writes it.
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
            description: AssignmentSpec lists a cluster's bundles. A bundle that is
              not listed is left as it is.
            properties:
              entries:
                description: |-
                  Entries are sorted by name. They have no schema: only the controller writes them, and checking each one
                  is a large part of what an update costs the hub's API server.
                x-kubernetes-preserve-unknown-fields: true
              facts:
                description: Facts describe the cluster to every bundle.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are the Cluster's annotations.
                    type: object
                  groups:
                    description: Groups are the ClusterGroups that select the cluster,
                      sorted by name.
                    items:
                      description: GroupFacts describes a ClusterGroup that a cluster
                        belongs to.
                      properties:
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels are the ClusterGroup's labels.
                          type: object
                        name:
                          description: Name is the ClusterGroup's name.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are the Cluster's labels.
                    type: object
                  name:
                    description: Name is the Cluster's name.
                    type: string
                  namespace:
                    description: Namespace is the Cluster's namespace on the hub.
                    type: string
                  templateValues:
                    description: TemplateValues is the Cluster's spec.templateValues.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-map-type: atomic
              factsSequence:
                description: FactsSequence rises when Facts change, so an agent can
                  refuse the facts of a restored backup.
                format: int64
                type: integer
              heartbeatMillis:
                description: HeartbeatMillis is how often the hub wants to hear from
                  the agent.
                format: int64
                type: integer
              repository:
                description: Repository is that of every entry that names none.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
