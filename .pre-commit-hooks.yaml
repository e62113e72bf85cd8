- id: mlcheck
  name: mlcheck
  description: Check a Unity project's ONNX models and ML-Agents agents.
  entry: mlcheck check
  language: python
  pass_filenames: false
  # Deleting a model breaks an agent too, and pre-commit matches no deleted file.
  always_run: true
