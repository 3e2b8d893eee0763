{{- if eq .Values.certificates.source "certManager" }}
{{- $name := include "clustergate.name" . }}
{{- $metadata := include "clustergate.metadata" . | fromYaml }}
{{- $issuer := .Values.certificates.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" (printf "%s-ca" $name) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- merge (dict "name" (printf "%s-root" $name)) $metadata | toYaml | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- merge (dict "name" $issuer.name) $metadata | toYaml | nindent 2 }}
spec:
  isCA: true
  commonName: clustergate CA
  secretName: {{ $issuer.name }}
  duration: {{ .Values.certificates.caValidity }}
  privateKey:
    algorithm: ECDSA
    {{- /* cert-manager does not keep the old CA during a rotation. With the same key, the renewed CA still verifies the pods' certificate. */}}
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- merge (dict "name" $issuer.name) $metadata | toYaml | nindent 2 }}
spec:
  ca:
    secretName: {{ $issuer.name }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  secretName: {{ include "clustergate.secret" . }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  duration: {{ .Values.certificates.validity }}
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- toYaml $issuer | nindent 4 }}
{{- end }}
