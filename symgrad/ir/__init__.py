"""The loop language that ops lower into. It knows no op and no target."""
