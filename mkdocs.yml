site_name: cvmatch
site_description: Real-time features, matching, tracking, place recognition and stereo behind OpenCV's interfaces
site_dir: build/site
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
validation:
  links:
    anchors: warn
    unrecognized_links: warn
