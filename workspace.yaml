load_from:
  - python_module:
      module_name: rnnm_dagster.definitions
      location_name: rnnm_dagster
