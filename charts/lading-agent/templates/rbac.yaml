{{- define "lading-agent.rules" -}}
- apiGroups: [lading.dev]
  resources: [releases]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [lading.dev]
  resources: [releases/status]
  verbs: [update, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [lading-agent]
  verbs: [get, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [lading-agent-seal]
  verbs: [get]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [lading-agent-errors]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [lading-agent-credential]
  verbs: [get, update]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [lading-agent-channel, lading-agent-sequences{{ range until 16 }}, lading-agent-intents-{{ . }}{{ end }}]
  verbs: [get, update]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [lading-site-policy]
  verbs: [list, watch]
# RBAC cannot restrict create by resource name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, impersonate]
{{- if .Values.hub.local }}
- apiGroups: [lading.dev]
  resources: [assignments, reports]
  resourceNames: [{{ quote .Values.cluster }}]
  verbs: [get, list, watch]
- apiGroups: [lading.dev]
  resources: [reports/status]
  resourceNames: [{{ quote .Values.cluster }}]
  verbs: [update, patch]
{{- end }}
{{- end }}

{{- include "lading-agent.loadSiteValues" . }}
{{- $account := dict "root" . "name" "lading-agent" "rules" "lading-agent.rules" "role" "cluster-admin" }}
{{- include "lading.account" $account }}
{{- if not .Values.rbac.clusterAdmin }}
{{- $_ := set $account "role" (print "lading-agent:" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $account.role }}
rules:
  # To find the agent's Helm release records, which are Secrets in each release's namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
  # So that prePullImages does not wait for a node that is down.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
{{- end }}
{{- include "lading.clusterRoleBinding" $account }}
