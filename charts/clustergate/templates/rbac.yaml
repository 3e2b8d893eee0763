{{- include "clustergate.fillValues" . }}
{{- $name := include "clustergate.name" . }}
{{- $roles := dict "Role" list "ClusterRole" list }}
{{- if eq .Values.certificates.source "selfManaged" }}
  {{- $secret := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (include "clustergate.secret" .)) }}
  {{- $_ := set $roles "Role" (list (set $secret "verbs" (list "get" "list" "watch" "create" "patch" "update"))) }}
  {{- $kinds := list "validatingwebhookconfigurations" "mutatingwebhookconfigurations" }}
  {{- $webhooks := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" $kinds "resourceNames" (list $name) }}
  {{- $_ := set $roles "ClusterRole" (list (set $webhooks "verbs" (list "get" "list" "watch" "patch"))) }}
{{- end }}
{{- if include "clustergate.looksUpProxyGroups" . }}
  {{- $groups := dict "apiGroups" (list "tailscale.com") "resources" (list "proxygroups") "verbs" (list "list" "watch") }}
  {{- $_ := set $roles "ClusterRole" (append $roles.ClusterRole $groups) }}
{{- end }}
{{- if .Values.lookups }}
  {{- $permissions := dict "apiGroups" (list "authorization.k8s.io") "resources" (list "subjectaccessreviews") "verbs" (list "create") }}
  {{- $_ := set $roles "ClusterRole" (append $roles.ClusterRole $permissions) }}
  {{- range $provider, $rules := (.Files.Get "generated.json" | fromJson).reads }}
    {{- if (get $.Values.providers $provider).enabled }}{{ $_ := set $roles "ClusterRole" (concat $roles.ClusterRole $rules) }}{{ end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
{{- range $kind, $rules := $roles }}
{{- /* Helm updates roles before webhooks, but deletes objects last. An empty ClusterRole is kept so that a permission is revoked before the webhooks change. */}}
{{- if or $rules (eq $kind "ClusterRole") }}
{{- $metadata := include "clustergate.metadata" $ | fromYaml }}
{{- if eq $kind "ClusterRole" }}{{ $metadata = omit $metadata "namespace" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
