"""Images, video, calibrations and other tools' files, and drawing."""
