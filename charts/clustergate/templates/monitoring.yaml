{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "clustergate.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- /* Otherwise Prometheus' own `endpoint` label would replace that of clustergate_reviews_total. */}}
      honorLabels: true
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $own := printf "job=%q, namespace=%q" (include "clustergate.name" .) .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: clustergate
      rules:
        - alert: ClustergateDown
          expr: absent(up{ {{- $own -}} } == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No clustergate pod responds, so changes to the specs of clusters are rejected.
        {{- /* Kubernetes 1.38 deprecates the API server's `_count` metrics for names that end in `_total`. Each has its
        own selector, since rate() and increase() fail on two series that differ only in their names. */}}
        {{- $rejected := `name=~".+[.]clustergate", error_type="calling_webhook_error"` }}
        - alert: ClustergateCallsFail
          expr: >-
            sum(rate(apiserver_admission_webhook_rejection_total{ {{- $rejected -}} }[5m]) > 0
            or rate(apiserver_admission_webhook_rejection_count{ {{- $rejected -}} }[5m]) > 0)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The API server rejects requests because its calls to clustergate fail.
        - alert: ClustergateCallsFailOpen
          {{- /* Calls can be rare, and the series starts at the first failure, which increase() does not count. */}}
          expr: >-
            sum(
            {{- range $index, $suffix := list "total" "count" }}
            {{- $failedOpen := printf `apiserver_admission_webhook_fail_open_%s{name=~".+[.]clustergate"}` $suffix }}
            {{ if $index }}or {{ end }}increase({{ $failedOpen }}[15m]) > 0
            or ({{ $failedOpen }} unless {{ $failedOpen }} offset 15m) and on (job, instance) up offset 15m == 1
            {{- end }})
          labels: {severity: warning}
          annotations:
            summary: The API server allows requests without validation because its calls to clustergate fail.
        - alert: ClustergateCertificateExpiring
          expr: (clustergate_certificate_expiry_timestamp_seconds{ {{- $own -}} } > 0) - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: clustergate's serving certificate expires within a week.
        - alert: ClustergateCertificateNotUpdated
          expr: increase(clustergate_certificate_reload_failures_total{ {{- $own -}} }[5m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: clustergate cannot load or renew its certificate, and serves the last valid one.
        - alert: ClustergateRequestsFail
          expr: sum(rate(clustergate_failed_requests_total{ {{- $own -}} }[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: clustergate responds with HTTP errors instead of admission results.
{{- end }}
