groups:
  - name: rimscreen
    rules:
      - alert: RimscreenDown
        expr: up{job="rimscreen"} == 0
        for: 2m
        annotations:
          summary: The web process does not answer.
      - alert: RimscreenPartOut
        expr: rimscreen_up == 0
        for: 2m
        annotations:
          summary: "Rimscreen cannot use its {{ $labels.part }}. `rimscreen health` says why."
      - alert: RimscreenNoWorkers
        expr: sum without (device) (rimscreen_worker_processes) == 0
        for: 2m
        annotations:
          summary: No worker is running.
      - alert: RimscreenClinicsWait
        expr: rimscreen_oldest_job_age_seconds{lane="clinic"} > 300
        for: 5m
        annotations:
          summary: A clinic's photograph has waited for minutes.
      - alert: RimscreenBulkWaits
        expr: rimscreen_oldest_job_age_seconds{lane="bulk"} > 12 * 3600
        for: 30m
        annotations:
          summary: A large batch has waited for half a day. Add workers.
      - alert: RimscreenJobsFailed
        expr: delta(rimscreen_jobs_failed[1h]) > 0
        annotations:
          summary: Jobs have failed in the last hour. The Workers page has the reasons.
      - alert: RimscreenBackupOld
        expr: time() - rimscreen_last_backup_timestamp_seconds > 26 * 3600
        annotations:
          summary: No backup has finished for over a day.
