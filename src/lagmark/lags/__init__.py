"""The lag as a subject of study, and other questions put to a fit, written once for both estimators."""
