# vox-tts on a Ray cluster, for `serve deploy` or the serveConfigV2 of a RayService. See docs/deployment.md.
# Every node needs vox-tts[ray], and VOX_TTS_API_KEY in the environment of its `ray start`.
# To serve without a key, add `keyless: true` to the args.
http_options:
  host: 0.0.0.0
  port: 8000

logging_config:
  enable_access_log: false  # vox-tts writes its own

applications:
  - name: vox-tts
    route_prefix: /
    import_path: vox_serving.replicas.deployments:application
    args:  # the flags of `vox-tts serve`, with underscores
      model: openbmb/VoxCPM2
      device: cuda  # one GPU for each replica
      replicas: 2
      voices_dir: /data/voices  # the same folder on every node
