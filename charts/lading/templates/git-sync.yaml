{{- define "lading.gitSyncRules" -}}
- apiGroups: [lading.dev]
  resources: [bundles]
  verbs: [get, list, watch, create, update]
# To find the clusters that a change of targets drops.
- apiGroups: [lading.dev]
  resources: [clusters, clustergroups, assignments, reports]
  verbs: [list]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- end }}

{{- range $source, $sync := .Values.gitSync }}
{{- $name := print "lading-git-sync-" $source }}
{{- $args := list "git-sync" $sync.url $sync.repository (print "--namespace=" $.Release.Namespace) (print "--name=" $source) }}
{{- $volumes := dict }}
{{- $env := list }}
{{- $ports := dict }}

{{- range $value, $flag := dict "application" "application" "prune" "prune" "branch" "branch" "tag" "tag" "interval" "interval" "clusterSelector" "cluster-selector" "allClusters" "all-clusters" "username" "git-username" "keyURI" "key" "signIntents" "sign-intents" }}
{{- with get $sync $value }}
{{- $args = append $args (printf "--%s=%v" $flag .) }}
{{- end }}
{{- end }}
{{- range $sync.paths }}
{{- $args = append $args (print "--path=" .) }}
{{- end }}
{{- range $use, $flags := dict
  "key" (list "--key=%s/cosign.key")
  "password" (list "--git-password-file=%s/password")
  "ssh" (list "--ssh-key-file=%s/ssh-privatekey" "--known-hosts-file=%s/known_hosts")
  "webhook" (list "--webhook-secret-file=%s/token") }}
{{- with get $sync (print $use "Secret") }}
{{- $_ := set $volumes $use (dict "secret" (dict "secretName" .)) }}
{{- range $flags }}
{{- $args = append $args (printf . (print "/etc/lading/" $use)) }}
{{- end }}
{{- end }}
{{- end }}
{{- if eq (empty $sync.keySecret) (empty $sync.keyURI) }}
{{- fail (printf "gitSync.%s needs a key to sign with: set one of keySecret and keyURI" $source) }}
{{- end }}
{{- with $sync.keySecret }}
{{- $env = append $env (dict "name" "COSIGN_PASSWORD" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "cosign.password" "optional" true))) }}
{{- end }}
{{- if $sync.sshSecret }}
{{- /* Host keys for the charts and bases that bundles fetch from Git. */}}
{{- $env = append $env (dict "name" "SSH_KNOWN_HOSTS" "value" "/etc/lading/ssh/known_hosts") }}
{{- end }}
{{- with $sync.pushSecret }}
{{- $_ := set $volumes "docker" (dict "secret" (dict "secretName" . "items" (list (dict "key" ".dockerconfigjson" "path" "config.json")))) }}
{{- $env = append $env (dict "name" "DOCKER_CONFIG" "value" "/etc/lading/docker") }}
{{- end }}

{{- if $sync.webhookSecret }}
{{- $args = append $args "--webhook-addr=:8090" }}
{{- $_ := set $ports "webhook" 8090 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lading.metadata" (dict "root" $ "name" $name) | nindent 2 }}
spec:
  selector:
    {{- include "lading.selector" (dict "name" $name) | nindent 4 }}
  ports:
    - {name: webhook, port: 80, targetPort: webhook}
{{- end }}

{{- $settings := set (deepCopy $.Values) "extraArgs" ($sync.extraArgs | default list) }}
{{- /* The strategy is Recreate because two concurrent pods could deploy an older commit after a newer one. */}}
{{- $component := dict "root" $ "name" $name "rules" "lading.gitSyncRules" "settings" $settings "replicas" 1 "strategy" (dict "type" "Recreate")
  "args" $args "env" $env "volumes" $volumes "ports" $ports }}
{{- include "lading.account" $component }}
{{- include "lading.deployment" $component }}
{{- end }}
