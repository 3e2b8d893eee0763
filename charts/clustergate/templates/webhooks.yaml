{{- /*
The entries come from generated.json, which is generated from the same registry as `clustergate registration`.
caBundle is rendered only for an existing Secret. Otherwise the pods or cert-manager set it, since a rendered value would
drift under GitOps.

An entry that an upgrade adds gets a copy of the live caBundle, because calls to it would fail until caBundle is set. Helm
removes a field that it no longer renders, so an annotation lists these entries for later upgrades.
*/}}
{{- include "clustergate.fillValues" . }}
{{- $name := include "clustergate.name" . }}
{{- $certificates := .Values.certificates }}
{{- /* Otherwise AKS's admissions enforcer modifies every namespaceSelector, which makes upgrades conflict. The entries already exclude kube-system where needed. */}}
{{- $annotations := merge (deepCopy .Values.webhook.annotations) (dict "admissions.enforcer/disabled" "true") }}
{{- if ne $certificates.source "selfManaged" }}
  {{- /* Self-managed pods that are still running stop updating caBundle if this annotation is set. */}}
  {{- $_ := set $annotations "clustergate/certificate-source" $certificates.source }}
{{- end }}
{{- $bundle := "" }}
{{- if eq $certificates.source "certManager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- else if eq $certificates.source "existingSecret" }}
  {{- $bundle = $certificates.existingSecret.caBundle }}
  {{- if not (or $bundle .Values.webhook.annotations) }}
    {{- fail "certificates.existingSecret.caBundle is required, unless webhook.annotations make a controller inject it" }}
  {{- end }}
{{- end }}

{{- range $endpoint, $kind := dict "validate" "ValidatingWebhookConfiguration" "mutate" "MutatingWebhookConfiguration" }}
  {{- $webhooks := list }}
  {{- $live := lookup "admissionregistration.k8s.io/v1" $kind "" $name }}
  {{- $liveAnnotations := dig "metadata" "annotations" dict $live }}
  {{- $liveBundles := dict }}
  {{- if eq (dig "clustergate/certificate-source" "selfManaged" $liveAnnotations) $certificates.source }}
    {{- range $live.webhooks }}{{ $_ := set $liveBundles .name .clientConfig.caBundle }}{{ end }}
  {{- end }}
  {{- $liveBundle := values $liveBundles | compact | sortAlpha | first }}
  {{- $previouslyAdded := get $liveAnnotations "clustergate/added-webhooks" | splitList "," }}
  {{- $added := list }}
  {{- range $entry := ($.Files.Get "generated.json" | fromJson).webhooks }}
    {{- $conditions := list }}
    {{- $failsOpen := or $entry.alwaysFailsOpen (and $entry.isDeleteWebhook (eq (toString $.Values.config.mode) "warn")) }}
    {{- $failurePolicy := ternary "Ignore" "Fail" $failsOpen }}
    {{- range $entry.conditions }}
      {{- $provider := get $.Values.providers .provider }}
      {{- if $provider.enabled }}
        {{- $conditions = append $conditions (printf "(%s)" .expression) }}
        {{- if eq (toString $provider.failurePolicy) "Ignore" }}{{ $failurePolicy = "Ignore" }}{{ end }}
      {{- end }}
    {{- end }}

    {{- $isEnabled := or (not $entry.isDeleteWebhook) (and $.Values.lookups $.Values.providers.cluster.enabled) }}
    {{- if and $conditions $isEnabled (eq $entry.endpoint $endpoint) }}
      {{- $service := dict "namespace" $.Release.Namespace "name" $name "port" $.Values.ports.service "path" (printf "/%s" $endpoint) }}
      {{- $client := dict "service" $service }}
      {{- if $bundle }}
        {{- $_ := set $client "caBundle" (b64enc $bundle) }}
      {{- else if and $liveBundle (or (has $entry.staticFields.name $previouslyAdded) (not (hasKey $liveBundles $entry.staticFields.name))) }}
        {{- $_ := set $client "caBundle" $liveBundle }}
        {{- $added = append $added $entry.staticFields.name }}
      {{- end }}
      {{- $webhook := merge (dict "clientConfig" $client "failurePolicy" $failurePolicy) $entry.staticFields }}
      {{- /* Helm 4 cannot set a caBundle that the pods or an injector own, but it can replace the whole entry. */}}
      {{- if $bundle }}{{ $_ := set $webhook "name" (printf "%s.own-ca.clustergate" (trimSuffix ".clustergate" $webhook.name)) }}{{ end }}

      {{- $selector := deepCopy $.Values.webhook.namespaceSelector }}
      {{- if $entry.excludesSystemNamespaces }}
        {{- $requirement := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" $.Release.Namespace | uniq) }}
        {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $requirement) }}
      {{- end }}
      {{- if $selector }}{{ $_ := set $webhook "namespaceSelector" $selector }}{{ end }}

      {{- if $.Values.webhook.matchConditions }}
        {{- $_ := set $webhook "matchConditions" (list (dict "name" "filter" "expression" (join " || " $conditions))) }}
      {{- end }}
      {{- $webhooks = append $webhooks $webhook }}
    {{- end }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  labels:
    {{- include "clustergate.labels" $ | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
    {{- with $added }}
    clustergate/added-webhooks: {{ join "," . }}
    {{- end }}
webhooks:
  {{- toYaml $webhooks | nindent 2 }}
{{- end }}
