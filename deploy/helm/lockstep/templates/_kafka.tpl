{{/* How both programs reach Kafka. Secrets come as files, never as arguments or variables. */}}

{{- define "lockstep.kafkaArguments" -}}
{{- $kafka := .Values.kafka -}}
{{- $brokers := join "," $kafka.brokers | required "set kafka.brokers to Kafka's address, such as --set kafka.brokers=kafka.kafka:9092" -}}
{{- $settings := dict -}}
{{- with $kafka.tls -}}
  {{- if and .secret (not .enabled) -}}
    {{- fail "kafka.tls.secret has no effect unless kafka.tls.enabled is true" -}}
  {{- else if and (or .certKey .keyKey) (not (and .certKey .keyKey .secret)) -}}
    {{- fail "a client certificate needs kafka.tls.secret, kafka.tls.certKey and kafka.tls.keyKey" -}}
  {{- else if .enabled -}}
    {{- $_ := set $settings "security.protocol" "ssl" -}}
    {{- if and .secret .caKey -}}
      {{- $_ := set $settings "ssl.ca.location" "/etc/lockstep/kafka-tls/ca.crt" -}}
    {{- end -}}
    {{- if .certKey -}}
      {{- $_ := set $settings "ssl.certificate.location" "/etc/lockstep/kafka-tls/tls.crt" -}}
      {{- $_ := set $settings "ssl.key.location" "/etc/lockstep/kafka-tls/tls.key" -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with $kafka.sasl -}}
  {{- if ne (empty .mechanism) (empty .secret) -}}
    {{- fail "SASL needs both kafka.sasl.mechanism and kafka.sasl.secret" -}}
  {{- else if .mechanism -}}
    {{- $_ := set $settings "security.protocol" (ternary "sasl_ssl" "sasl_plaintext" $kafka.tls.enabled) -}}
    {{- $_ := set $settings "sasl.mechanism" .mechanism -}}
    {{- if .username -}}
      {{- $_ := set $settings "sasl.username" .username -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
- {{ printf "--brokers=%s" $brokers | quote }}
- {{ printf "--topic-prefix=%s" $kafka.topicPrefix | quote }}
{{- range $key, $value := mergeOverwrite $settings $kafka.settings }}
- {{ printf "--kafka=%s=%s" $key (include "lockstep.text" $value) | quote }}
{{- end }}
{{- if $kafka.sasl.secret }}
- --kafka-secrets=/etc/lockstep/kafka-sasl
{{- end }}
{{- end -}}

{{- define "lockstep.kafkaMounts" -}}
{{- range list "tls" "sasl" }}
{{- if (get $.Values.kafka .).secret }}
- {name: kafka-{{ . }}, mountPath: /etc/lockstep/kafka-{{ . }}, readOnly: true}
{{- end }}
{{- end }}
{{- end -}}

{{- define "lockstep.kafkaVolumes" -}}
{{- with .Values.kafka.tls }}
{{- if .secret }}
- name: kafka-tls
  secret:
    secretName: {{ .secret | quote }}
    defaultMode: 288 # 0440
    items:
      {{- range $path, $key := dict "ca.crt" .caKey "tls.crt" .certKey "tls.key" .keyKey }}
      {{- if $key }}
      - {key: {{ $key | quote }}, path: {{ $path }}}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- with .Values.kafka.sasl }}
{{- if .secret }}
- name: kafka-sasl
  secret:
    secretName: {{ .secret | quote }}
    defaultMode: 288 # 0440
    items:
      - {key: {{ .passwordKey | quote }}, path: sasl.password}
      {{- if not .username }}
      - {key: {{ .usernameKey | quote }}, path: sasl.username}
      {{- end }}
{{- end }}
{{- end }}
{{- end -}}
