{{- /* These objects are cluster-scoped, so they come with the CRDs, which need the same rights. */}}
{{- if and .Values.flowControl.enabled .Values.crds.install }}
{{- $namespaces := include "lading.environments" . | fromJsonArray | toJson }}
{{- $controller := dict "kind" "ServiceAccount" "serviceAccount" (dict "name" "lading-controller" "namespace" .Release.Namespace) | toJson }}
# When every agent connects at once, their requests wait here, and the rest of the API server stays responsive.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: lading-agents, labels: {app.kubernetes.io/part-of: lading}}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ int .Values.flowControl.agentShares }}
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 4, queueLengthLimit: 400}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: lading-controller-lease, labels: {app.kubernetes.io/part-of: lading}}
spec:
  matchingPrecedence: 8000
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{{ $controller }}]
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: {{ $namespaces }}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: lading-controller, labels: {app.kubernetes.io/part-of: lading}}
spec:
  matchingPrecedence: 8100
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: [{{ $controller }}]
      resourceRules:
        - {apiGroups: [lading.dev], resources: ["*"], verbs: ["*"], namespaces: {{ $namespaces }}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: lading-agents, labels: {app.kubernetes.io/part-of: lading}}
spec:
  matchingPrecedence: 8200
  priorityLevelConfiguration: {name: lading-agents}
  distinguisherMethod: {type: ByUser}
  rules:
    # An agent with a client certificate has no other group, so its requests are matched by what they access.
    - subjects: [{kind: Group, group: {name: "system:authenticated"}}]
      resourceRules:
        - {apiGroups: [lading.dev], resources: [assignments], verbs: [get, list, watch], namespaces: {{ $namespaces }}}
        - {apiGroups: [lading.dev], resources: [reports], verbs: [get], namespaces: {{ $namespaces }}}
        - {apiGroups: [lading.dev], resources: [reports/status], verbs: [update, patch], namespaces: {{ $namespaces }}}
    # An agent with a token also reads the issuer's ConfigMap when it starts.
    {{- range $namespace := fromJsonArray $namespaces }}
    - subjects: [{kind: Group, group: {name: {{ print "system:serviceaccounts:" $namespace | quote }}}}]
      resourceRules:
        - {apiGroups: [""], resources: [configmaps], verbs: [get], namespaces: [{{ quote $namespace }}]}
    {{- end }}
{{- end }}
