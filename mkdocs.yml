site_name: cvmatch
site_description: A real-time front end for SLAM and tracking, behind OpenCV's interfaces
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [style.css]
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [.ci/docstrings.py]
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - Guides:
      - guides/installing.md
      - guides/switching.md
      - guides/slam.md
      - guides/ros.md
      - guides/features.md
      - guides/keypoints.md
      - guides/matching.md
      - guides/sparse.md
      - guides/finding.md
      - guides/tracking.md
      - guides/points.md
      - guides/oneway.md
      - guides/places.md
      - guides/odometry.md
      - guides/colmap.md
      - guides/stereo.md
      - guides/io.md
      - guides/camera.md
      - guides/performance.md
      - guides/gpu.md
      - guides/evaluation.md
      - guides/training.md
      - guides/extending.md
  - Reference:
      - reference/api.md
      - reference/features.md
      - reference/matchers.md
      - reference/tracking.md
      - reference/mapping.md
      - reference/helpers.md
      - reference/evaluation.md
      - reference/figures.md
      - reference/data.md
      - reference/formats.md
      - reference/recipes.md
      - reference/architecture.md
      - reference/credits.md
  - Studies:
      - studies/oneway.md
      - studies/networks.md
      - studies/deepcd.md
      - studies/sparse.md
      - studies/stereo.md
      - studies/choosing.md
