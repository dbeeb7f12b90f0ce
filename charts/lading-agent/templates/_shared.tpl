{{/*
Templates shared by all components. The hub's chart has a symbolic link to this file.
Unless stated otherwise, a template takes a dict with "root" (the root context) and "name" (the name of the component's objects).
*/}}

{{- define "lading.selector" -}}
app.kubernetes.io/name: {{ .name }}
{{- end }}

{{- define "lading.metadata" -}}
name: {{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "lading.selector" . | nindent 2 }}
  app.kubernetes.io/part-of: lading
{{- end }}

{{/* Takes the root context. Deleting a CRD deletes its objects, so an uninstall keeps the CRDs. */}}
{{- define "lading.crds" -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Also takes "data", a dict from file name to content, and "keep", which keeps the Secret when the chart no longer renders it. */}}
{{- define "lading.secret" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "lading.metadata" . | nindent 2 }}
  {{- if .keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
data:
  {{- range $file, $text := .data }}
  {{ $file | quote }}: {{ $text | b64enc | quote }}
  {{- end }}
{{- end }}

{{/* Also takes "rules", the name of a template that renders the rules of the account's Role. */}}
{{- define "lading.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lading.metadata" . | nindent 2 }}
  {{- with .root.Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lading.metadata" . | nindent 2 }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lading.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{/* Also takes "role", the name of a ClusterRole. */}}
{{- define "lading.clusterRoleBinding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  # The role is in the name because roleRef is immutable.
  name: {{ list .name .root.Release.Namespace .role | join ":" | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{/* Also takes "others", the names of additional components to scrape. The rules are in the chart's alerts.yaml. */}}
{{- define "lading.monitoring" }}
{{- $metadata := merge (include "lading.metadata" . | fromYaml) (dict "labels" .root.Values.global.monitoring.labels) }}
{{- if .root.Values.global.monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: {{ prepend (.others | default list) .name | toJson }}}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  groups:
    - name: {{ .name }}
      rules:
        {{- range .root.Files.Get "alerts.yaml" | fromYamlArray }}
        {{- if not (has .alert $.root.Values.global.monitoring.disabledAlerts) }}
        - {{ set . "expr" (replace "NAMESPACE" (quote $.root.Release.Namespace) .expr) | toJson }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}

{{/*
One component's Deployment. Also takes:
  settings     the values with its resources, scheduling settings and extra* lists
  args         its arguments
  env          a list of environment variables
  volumes      a dict from directory name under /etc/lading to volume source
  writable     the same under /var/lib/lading
  ports        a dict from name to number of additional ports
  replicas, strategy
*/}}
{{- define "lading.deployment" }}
{{- $global := .root.Values.global }}
{{- $settings := .settings }}
{{- $volumes := .volumes | default dict }}
{{- $annotations := deepCopy $settings.podAnnotations }}
{{- $env := concat (.env | default list) (include "lading.env" .root | fromYamlArray) $settings.extraEnv }}
{{- with $global.caCertificates }}
{{- $_ := set $volumes "ca" (dict "secret" (dict "secretName" (print $.name "-ca"))) }}
{{- $_ := set $annotations "lading.dev/ca-checksum" (sha256sum .) }}
{{- include "lading.secret" (dict "root" $.root "name" (print $.name "-ca") "data" (dict "ca.crt" .)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lading.metadata" . | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  {{- /* By default the old pod stops only once the new one is ready, so it keeps working if the upgrade fails. */}}
  strategy: {{ .strategy | default (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxSurge" 1 "maxUnavailable" 0)) | toJson }}
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "lading.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "lading.metadata" . | fromYaml).labels $settings.podLabels | toJson }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ .name }}
      enableServiceLinks: false
      securityContext: {{ toJson $settings.podSecurityContext }}
      {{- if $settings.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with $global.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $settings $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: lading
          {{- $image := required "set global.image to the reference that 'make image IMAGE=REPOSITORY' prints" $global.image }}
          {{- with $global.imagePrefix }}
          {{- /* This is the name that lading import gives the image. */}}
          {{- if not (regexMatch "^([^/]*[.:][^/]*|localhost)/" $image) }}{{ $image = print "docker.io/" $image }}{{ end }}
          {{- $parts := regexReplaceAll "^docker[.]io/([^/]+)$" $image "docker.io/library/${1}" | splitn "/" 2 }}
          {{- $host := lower $parts._0 | replace ":" "-" | replace "[" "" | replace "]" "" | trimAll "-" }}
          {{- $image = list (trimSuffix "/" .) $host $parts._1 | join "/" }}
          {{- end }}
          image: {{ quote $image }}
          imagePullPolicy: {{ $global.imagePullPolicy }}
          args:
            {{- range concat .args (list "--metrics-addr=:8080" "--health-addr=:8081" (print "--log-level=" $global.logLevel)) $settings.extraArgs }}
            {{- /* The kubelet expands $(NAME) in arguments. */}}
            - {{ replace "$(" "$$(" . | quote }}
            {{- end }}
          env:
            {{- toYaml $env | nindent 12 }}
          ports:
            {{- range $name, $number := merge (dict "metrics" 8080 "health" 8081) (.ports | default dict) }}
            - {name: {{ $name }}, containerPort: {{ $number }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $settings.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /etc/lading/{{ $name }}, readOnly: true}
            {{- end }}
            {{- range $name, $_ := .writable }}
            - {name: {{ $name }}, mountPath: /var/lib/lading/{{ $name }}}
            {{- end }}
            {{- range $settings.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $sources := list $volumes (.writable | default dict) }}
        {{- range $name, $source := $sources }}
        - {{ set (deepCopy $source) "name" $name | toJson }}
        {{- end }}
        {{- end }}
        {{- range $settings.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

{{/* Takes the root context. */}}
{{- define "lading.env" -}}
{{- $proxy := .Values.global.proxy -}}
# Near the memory limit, Go collects garbage more often, which avoids an OOM kill.
- {name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
{{- if .Values.global.caCertificates }}
- {name: SSL_CERT_DIR, value: /etc/lading/ca}
{{- end }}
{{- if $proxy.url }}
- {name: HTTP_PROXY, value: {{ $proxy.url | quote }}}
- {name: HTTPS_PROXY, value: {{ $proxy.url | quote }}}
- {name: NO_PROXY, value: {{ concat (list "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local") $proxy.except | join "," | quote }}}
{{- end }}
{{- end }}
