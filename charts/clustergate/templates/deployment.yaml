{{- include "clustergate.fillValues" . }}
{{- $name := include "clustergate.name" . }}
{{- $selfManaged := eq .Values.certificates.source "selfManaged" }}
{{- $lookup := include "clustergate.looksUpProxyGroups" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "clustergate.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clustergate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    rollingUpdate:
      {{- /* With hostNetwork, a surge pod would need an additional node. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "clustergate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "clustergate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "clustergate.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ or $selfManaged .Values.lookups (not (empty $lookup)) }}
      {{- /* A Service's environment variables, such as CLUSTERGATE_SERVICE_PORT, would be read as flags. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 25 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "clustergate.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: clustergate
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - serve
            - --config=/etc/clustergate/config/config.yaml
            - --webhook-port={{ .Values.ports.webhook }}
            - --health-addr=:{{ .Values.ports.health }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
            - --tls-min-version={{ .Values.tls.minVersion }}
            {{- if $selfManaged }}
            - --cert-secret={{ include "clustergate.secret" . }}
            - --service={{ .Release.Namespace }}/{{ $name }}
            - --webhook-configuration={{ $name }}
            - --cert-validity={{ .Values.certificates.validity }}
            - --ca-validity={{ .Values.certificates.caValidity }}
            {{- else }}
            - --webhook-cert-dir=/etc/clustergate/tls
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca-file=/etc/clustergate/client-ca/ca.crt
            {{- end }}
            {{- if .Values.lookups }}
            - --lookups
            {{- end }}
            {{- if $lookup }}
            - --proxy-group-lookup
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            - name: health
              containerPort: {{ .Values.ports.health }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/clustergate/config, readOnly: true}
            {{- if not $selfManaged }}
            - {name: tls, mountPath: /etc/clustergate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/clustergate/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if not $selfManaged }}
        - name: tls
          secret:
            secretName: {{ include "clustergate.secret" . | quote }}
        {{- end }}
        {{- with .Values.tls.clientCAConfigMap }}
        - name: client-ca
          configMap:
            name: {{ . | quote }}
        {{- end }}
