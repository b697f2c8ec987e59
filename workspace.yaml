load_from:
  - python_module:
      module_name: rfb_assets.definitions
      location_name: rfb_assets
