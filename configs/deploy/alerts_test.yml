rule_files: [alerts.yml]
tests:
  - name: a good half hour, with a drain, a few errors and one refusal, wakes nobody
    interval: 1m
    input_series:
      - {series: 'up{job="antiphon", instance="a"}', values: 1x30}
      - {series: 'antiphon_ready{instance="a"}', values: 1x30}
      - {series: 'antiphon_healthy{instance="a"}', values: 1x30}
      - {series: 'antiphon_draining{instance="a"}', values: 0x30}
      - {series: 'antiphon_active_calls{instance="a"}', values: 8x30}
      - {series: 'antiphon_capacity_calls{instance="a"}', values: 10x30}
      - {series: 'antiphon_ready{instance="b"}', values: 1x30}
      - {series: 'antiphon_draining{instance="b"}', values: 1x30}
      - {series: 'antiphon_active_calls{instance="b"}', values: 10x30}
      - {series: 'antiphon_capacity_calls{instance="b"}', values: 10x30}
      - {series: 'antiphon_calls_refused_total{reason="server_busy"}', values: 0x14 1x15}
      - {series: 'antiphon_calls_refused_total{reason="invalid_api_key"}', values: 0+9x30}
      - {series: 'antiphon_turns_total{outcome="completed"}', values: 0+100x30}
      - {series: 'antiphon_first_audio_seconds_bucket{le="2"}', values: 0+98x30}
      - {series: 'antiphon_first_audio_seconds_bucket{le="5"}', values: 0+100x30}
      - {series: 'antiphon_first_audio_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'antiphon_underruns_total{side="server"}', values: 0+1x30}
      - {series: 'antiphon_errors_total{engine="llm"}', values: 0+1x30}
      - {series: 'antiphon_fallbacks_total{engine="tts"}', values: 0x14 1x15}
      - {series: 'antiphon_limits_reached_total{limit="idle_limit"}', values: 0+5x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: a gateway with a hung engine, and no other
    interval: 1m
    input_series:
      - {series: 'antiphon_ready{instance="a"}', values: 1x5}
      - {series: 'antiphon_healthy{instance="a"}', values: 0x5}
      - {series: 'antiphon_draining{instance="a"}', values: 0x5}
      - {series: 'up{job="antiphon", instance="b"}', values: 0x5}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="AntiphonTakesNoCalls"}', value: 1}
          - {labels: '{alertname="AntiphonGatewayDown", instance="a"}', value: 1}
          - {labels: '{alertname="AntiphonGatewayDown", instance="b"}', value: 1}

  - name: overload, and engines that fail
    interval: 1m
    input_series:
      - {series: antiphon_ready, values: 1x20}
      - {series: antiphon_healthy, values: 1x20}
      - {series: antiphon_draining, values: 0x20}
      - {series: antiphon_active_calls, values: 10x20}
      - {series: antiphon_capacity_calls, values: 10x20}
      - {series: 'antiphon_calls_refused_total{reason="server_busy"}', values: 0+3x20}
      - {series: 'antiphon_turns_total{outcome="completed"}', values: 0+100x20}
      - {series: 'antiphon_first_audio_seconds_bucket{le="2"}', values: 0+80x20}
      - {series: 'antiphon_first_audio_seconds_bucket{le="5"}', values: 0+100x20}
      - {series: 'antiphon_first_audio_seconds_bucket{le="+Inf"}', values: 0+100x20}
      - {series: 'antiphon_underruns_total{side="server"}', values: 0+10x20}
      - {series: 'antiphon_errors_total{engine="asr"}', values: 0x20}
      - {series: 'antiphon_errors_total{engine="llm"}', values: 0+10x20}
      - {series: 'antiphon_fallbacks_total{engine="tts"}', values: 0+50x20}
      - {series: 'antiphon_limits_reached_total{limit="output_limit"}', values: 0+1x20}
    promql_expr_test:
      - expr: count by (alertname, engine) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="AntiphonNearlyFull"}', value: 1}
          - {labels: '{alertname="AntiphonRefusesCalls"}', value: 1}
          - {labels: '{alertname="AntiphonAnswersSlowly"}', value: 1}
          - {labels: '{alertname="AntiphonStutters"}', value: 1}
          - {labels: '{alertname="AntiphonEngineFails", engine="llm"}', value: 1}
          - {labels: '{alertname="AntiphonRunsOnFallback", engine="tts"}', value: 1}
          - {labels: '{alertname="AntiphonDropsClients"}', value: 1}
