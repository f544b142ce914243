# Every key of the first version. Later versions must read this file as it is.
version: 1
host: 0.0.0.0
port: 9000
ray_address: auto
verbose: yes
allow_unauthenticated: false
api_key: 00123
more_api_keys: [old-key]
redis_url: redis://:password@redis:6379/0
store_directory: automata

replicas: 1:4
device: gpu
engine_flags: [--max-model-len, 8192]
max_running: 128
max_queued: 64
surge_percent: 50
autoscaling: {target: 24, up_seconds: 5, down_seconds: 900, window_seconds: 20}
placement: {cpus: 4, resources: {engine: 1}, labels: {pool: gpu}}
models:
  - model: org/large
    served_names: [large, default]
    tensor_parallel_size: 4
    dialect: house
    deployment: Large
    engine_flags: [--enforce-eager]
    autoscaling: {target: 16}
  - model: ./small
    replicas: 2
    jump: off
    guess: off
    calibration: calibration.json

ingress_replicas: [2, 8]
ingress_autoscaling: {target: 100}
ingress_placement: {cpus: 1}
grammar_replicas: 2
grammar_autoscaling: {target: 2}
grammar_placement: {cpus: 2}
health: {period_seconds: 2, timeout_seconds: 60}
drain_seconds: 120
limits:
  body_bytes: 1048576
  body_seconds: 5
  nesting: 50
  tools: 128
  choices: 4
  request_seconds: 90
truncation:
  default: drop
  never_close: [delete_*]
reasoning:
  reserve: 64
  template_options: [enable_thinking]
dialects:
  - name: house
    opener: <call>
    before_name: ""
    before_arguments: "\n"
    after_arguments: ""
    closer: </call>
    between_calls: "\n"
    separators: [",", ":"]
    thinking: {opener: <think>, closer: </think>}
