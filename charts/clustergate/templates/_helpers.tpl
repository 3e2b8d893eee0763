{{/* `helm upgrade --reuse-values` uses the previous chart's values.yaml instead of this chart's, so newer values need defaults here. */}}
{{- define "clustergate.fillValues" -}}
{{- if not (hasKey .Values "lookups") }}{{ $_ := set .Values "lookups" true }}{{ end -}}
{{- range $name, $_ := (.Files.Get "generated.json" | fromJson).reads -}}
  {{- $provider := get $.Values.providers $name | default dict -}}
  {{- $_ := set $.Values.providers $name (set $provider "enabled" (dig "enabled" true $provider)) -}}
{{- end -}}
{{- /* Without lookups no ClusterClass can be read, so each review of a topology would only warn about that. */ -}}
{{- if not .Values.lookups }}{{ $_ := set .Values.providers.topology "enabled" false }}{{ end -}}
{{- $_ := merge .Values.providers.vpc (pick .Values.providers.powervs "failurePolicy") -}}
{{- $_ := merge .Values.providers.cluster (pick .Values.providers.openstack "failurePolicy") -}}
{{- end }}

{{- define "clustergate.name" -}}
{{- ternary .Release.Name (printf "%s-clustergate" .Release.Name) (contains "clustergate" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "clustergate.selector" -}}
app.kubernetes.io/name: clustergate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "clustergate.labels" -}}
{{ include "clustergate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* `labels` is the last key, so that a caller can append labels. */}}
{{- define "clustergate.metadata" -}}
name: {{ include "clustergate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "clustergate.labels" . | nindent 2 }}
{{- end }}

{{/* Each certificate source has its own Secret, so that changing the source overwrites nothing. */}}
{{- define "clustergate.secret" -}}
{{- if eq .Values.certificates.source "existingSecret" -}}
{{- required "certificates.existingSecret.name is required if certificates.source is existingSecret" .Values.certificates.existingSecret.name -}}
{{- else -}}
{{- include "clustergate.name" . }}-{{ ternary "certs" "tls" (eq .Values.certificates.source "selfManaged") -}}
{{- end -}}
{{- end }}

{{- define "clustergate.looksUpProxyGroups" -}}
{{- if and .Values.providers.tailscale.enabled .Values.providers.tailscale.proxyGroupLookup }}true{{ end -}}
{{- end }}

{{- define "clustergate.config" -}}
{{- $config := omit (deepCopy .Values.config) "check" -}}
{{- $ruleIds := (.Files.Get "generated.json" | fromJson).rules -}}
{{- range $id, $_ := $config.rules -}}
  {{- if not (has $id $ruleIds) }}{{ fail (printf "config.rules: there is no rule %q; `clustergate rules` lists them" $id) }}{{ end -}}
{{- end -}}
{{- /* An old pod that restarts during an upgrade reads this file and rejects unknown keys, so a provider's default is omitted. */ -}}
{{- range $name, $provider := .Values.providers -}}
  {{- if or (not $provider.enabled) (hasKey $config $name) -}}
    {{- $_ := set $config $name (set (get $config $name | default dict) "enabled" $provider.enabled) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}
