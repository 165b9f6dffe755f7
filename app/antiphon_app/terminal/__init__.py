"""`antiphon talk`: a client for the call protocol, with a microphone, a loudspeaker and a live view."""
