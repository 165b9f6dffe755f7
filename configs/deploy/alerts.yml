# Prometheus rules for gateways that are scraped as the job "antiphon". To test them:
#   promtool test rules configs/deploy/alerts_test.yml
groups:
  - name: antiphon
    rules:
      - alert: AntiphonTakesNoCalls
        expr: absent(antiphon_ready == 1 and antiphon_healthy == 1 and antiphon_draining == 0)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No gateway is ready. Look at their logs, and at the engines' servers.

      - alert: AntiphonGatewayDown
        expr: up{job="antiphon"} == 0 or antiphon_healthy == 0
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or has a hung engine. Restart it."

      - alert: AntiphonNearlyFull
        expr: >
          sum(antiphon_active_calls and antiphon_draining == 0)
          / sum(antiphon_capacity_calls and antiphon_draining == 0 and antiphon_ready == 1) > 0.85
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Over 85% of the lines are in use. Add gateways.

      - alert: AntiphonRefusesCalls
        expr: sum(rate(antiphon_calls_refused_total{reason="server_busy"}[5m])) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Gateways keep answering that they are busy. Add more.

      - alert: AntiphonAnswersSlowly
        expr: histogram_quantile(0.95, sum by (le) (rate(antiphon_first_audio_seconds_bucket[5m]))) > 2
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One reply in twenty takes over 2 s to start. antiphon_stage_wait_seconds names the stage.

      - alert: AntiphonStutters
        expr: sum(rate(antiphon_underruns_total{side="server"}[5m])) / sum(rate(antiphon_turns_total[5m])) > 0.05
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Replies run dry while they play. Lower server.max_calls, or give the voice more room.

      - alert: AntiphonEngineFails
        expr: >
          sum by (engine) (rate(antiphon_errors_total[5m]))
          / on () group_left sum(rate(antiphon_turns_total[5m])) > 0.05
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Over 5% of turns fail in the {{ $labels.engine }} engine. The traces have the errors."

      - alert: AntiphonRunsOnFallback
        expr: sum by (engine) (rate(antiphon_fallbacks_total[5m])) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The {{ $labels.engine }} engine's fallback is doing its work. Mend the first one."

      - alert: AntiphonDropsClients
        expr: sum(increase(antiphon_limits_reached_total{limit="output_limit"}[15m])) > 5
        labels: {severity: ticket}
        annotations:
          summary: Calls are being ended because their clients do not read. Check the proxy and the network.
