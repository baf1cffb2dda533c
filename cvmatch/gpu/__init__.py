"""The torch back end. Importing this package, or its `devices`, does not import torch."""
