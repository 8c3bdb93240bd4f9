package onnx

// Stages counts those that the session has built.
func (s *Session) Stages() int { return s.stages.known.Len() }
