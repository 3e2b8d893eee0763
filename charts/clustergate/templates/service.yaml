apiVersion: v1
kind: Service
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "clustergate.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.ports.service }}
      targetPort: webhook
    - name: metrics
      port: {{ .Values.ports.health }}
      targetPort: health
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "clustergate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "webhook" .Values.networkPolicy.webhookFrom "health" .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: {{ get $.Values.ports $port }}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
