{{- define "lading.issuerRules" -}}
# The issuer's CA. It can read no other Secret.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [lading-issuer]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [secrets, serviceaccounts, serviceaccounts/token]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, update]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, create]
- apiGroups: [lading.dev]
  resources: [clusters]
  verbs: [get, create, patch]
# An account can grant only the permissions that it has.
- apiGroups: [lading.dev]
  resources: [assignments]
  verbs: [get, list, watch]
- apiGroups: [lading.dev]
  resources: [reports]
  verbs: [get]
- apiGroups: [lading.dev]
  resources: [reports/status]
  verbs: [update, patch]
{{- end }}

{{- if .Values.issuer.enabled }}
{{- $url := required "set issuer.url to the URL at which the clusters reach the Service lading-issuer, such as https://enroll.example.com" .Values.issuer.url }}
{{- $hubURL := required "set issuer.hubURL to the URL at which the clusters reach the API server, such as https://hub.example.com:6443" .Values.issuer.hubURL }}
{{- $namespaces := include "lading.environments" . | fromJsonArray }}
{{- $args := list "issuer" (print "--namespaces=" (join "," $namespaces)) "--listen=:8443" (print "--url=" $url) (print "--hub-url=" $hubURL) }}
{{- $args = append $args (print "--token-lifetime=" .Values.issuer.tokenLifetime) }}
{{- $volumes := dict }}
{{- with .Values.issuer.hubCA }}
{{- include "lading.secret" (dict "root" $ "name" "lading-issuer-hub" "data" (dict "ca.crt" .)) }}
{{- $_ := set $volumes "hub" (dict "secret" (dict "secretName" "lading-issuer-hub")) }}
{{- $args = append $args "--hub-ca-file=/etc/lading/hub/ca.crt" }}
{{- end }}
{{- $settings := set (deepCopy .Values) "extraArgs" list }}
{{- $_ := set $settings.podAnnotations "lading.dev/hub-ca-checksum" (sha256sum .Values.issuer.hubCA) }}
{{- $issuer := dict "root" . "name" "lading-issuer" "rules" "lading.issuerRules" "settings" $settings "replicas" .Values.replicas
  "args" $args "volumes" $volumes "ports" (dict "issuer" 8443) }}
{{- include "lading.account" $issuer }}
{{- include "lading.deployment" $issuer }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lading.metadata" $issuer | nindent 2 }}
  annotations: {{ toJson .Values.issuer.service.annotations }}
spec:
  type: {{ .Values.issuer.service.type }}
  selector:
    {{- include "lading.selector" $issuer | nindent 4 }}
  ports:
    - name: https
      port: {{ regexFind ":[0-9]+$" (urlParse $url).host | trimPrefix ":" | default 443 }}
      targetPort: issuer
      {{- with .Values.issuer.service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}

{{- range $namespace := without $namespaces .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lading-issuer, namespace: {{ $namespace | quote }}, labels: {app.kubernetes.io/part-of: lading}}
rules:
  {{- include "lading.issuerRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lading-issuer, namespace: {{ $namespace | quote }}, labels: {app.kubernetes.io/part-of: lading}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lading-issuer}
subjects:
  - {kind: ServiceAccount, name: lading-issuer, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}

{{- $policyName := print "lading-issuer." .Release.Namespace }}
---
# RBAC cannot restrict create by name. Without this policy, the issuer could obtain a token of any account in its namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ quote $policyName }}}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["", rbac.authorization.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [secrets, configmaps, serviceaccounts, serviceaccounts/token, roles, rolebindings]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $namespaces }}}
  matchConditions:
    - name: is-issuer
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:lading-issuer"
  validations:
    - expression: >-
        request.name.startsWith("lading-cluster-") ||
        (request.resource.resource == "configmaps" && request.name.startsWith("lading-token-")) ||
        (request.resource.resource != "serviceaccounts" && request.name in ["lading-issuer", "lading-issuer-endpoint"])
      message: the issuer may write only the objects of clusters, of enrollment tokens and of its own endpoint
    - expression: request.resource.resource != "secrets" || object.type == "Opaque"
      message: the issuer may create only Secrets of type Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ quote $policyName }}}
spec: {policyName: {{ quote $policyName }}, validationActions: [Deny]}
{{- end }}
