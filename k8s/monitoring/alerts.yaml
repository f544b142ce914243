# docs/operations.md says what to do about each.
groups:
  - name: callseal
    rules:
      - alert: CallsealDown
        expr: max(up{job="callseal"}) == 0 or absent(up{job="callseal"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No deployment answers.}

      # A new colour does not answer until its engines are up, hence the wait.
      - alert: CallsealColourDown
        expr: up{job="callseal"} == 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.service }} does not answer."}

      # Requests for an adapter are counted under its name, and wait in its base model's queue.
      - alert: CallsealNoReplica
        expr: |
          callseal_replicas == 0
          and on (service, model) (
            sum by (service, model) (rate(callseal_requests_total[5m])) > 0
            or callseal_queued_requests > 0
          )
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.model }} has requests and no live engine."}

      - alert: CallsealRequestsFailing
        expr: |
          sum by (service, model) (rate(callseal_requests_total{outcome="failed"}[5m]))
          / sum by (service, model) (rate(callseal_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 1% of the requests for {{ $labels.model }} fail."}

      - alert: CallsealOverloaded
        expr: |
          sum by (service) (rate(callseal_http_responses_total{status="429"}[5m]))
          / sum by (service) (rate(callseal_http_responses_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.service }} answers over 1% of its requests with 429."}

      - alert: CallsealQueueing
        expr: |
          histogram_quantile(0.95,
            sum by (service, model, le) (rate(callseal_queue_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Requests for {{ $labels.model }} wait over 1 s for a replica."}

      - alert: CallsealSlowFirstToken
        expr: |
          histogram_quantile(0.95,
            sum by (service, model, le) (rate(callseal_ttft_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The first token from {{ $labels.model }} takes over 5 s."}

      # One lost replica is a burst, which leaves the window before the wait is over.
      - alert: CallsealReplicasDying
        expr: sum by (service, model) (rate(callseal_retries_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} keeps losing replicas."}

      - alert: CallsealSlotsHeld
        expr: callseal_engine_slots > 0 and on (service, model) callseal_running_requests == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The engines of {{ $labels.model }} work for no client."}

      - alert: CallsealCallsCut
        expr: |
          sum by (service, model) (rate(callseal_requests_total{outcome=~"finished|closed|dropped"}[15m]))
          / sum by (service, model) (rate(callseal_requests_total[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of the replies from {{ $labels.model }} meet a limit."}

      - alert: CallsealCallsWithheld
        expr: |
          sum by (service, model) (rate(callseal_requests_total{outcome="withheld"}[15m]))
          / sum by (service, model) (rate(callseal_requests_total[15m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 2% of the replies from {{ $labels.model }} withhold a call."}

      - alert: CallsealValuesOverridden
        expr: |
          sum by (service, model) (rate(callseal_overridden_calls_total[15m]))
          / sum by (service, model) (rate(callseal_requests_total[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the replies from {{ $labels.model }} have an override."}

      - alert: CallsealCursorRejecting
        expr: |
          sum by (service, model) (rate(callseal_cursor_rejections_total[15m]))
          / sum by (service, model) (rate(callseal_tokens_total{kind="chosen"}[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The cursor rejects over 5% of the tokens of {{ $labels.model }}."}

      - alert: CallsealGrammarStoreFailing
        expr: rate(callseal_grammar_store_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.service }} cannot reach its grammar store."}

      - alert: CallsealCompilesFailing
        expr: increase(callseal_grammar_compile_failures_total[15m]) > 5
        labels: {severity: warning}
        annotations: {summary: "Compiles on {{ $labels.service }} run past their caps."}
