"""How long phones, syllables and words last."""
