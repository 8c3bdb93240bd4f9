package gpuhost

// Versions maps the first part of a candidate's name to the function that gives its library's version.
type Versions map[string]func() (string, error)

// Of returns "" for a name that is not a library's, or a library that does not load.
func (v Versions) Of(library string) string {
	if get := v[library]; get != nil {
		if version, err := get(); err == nil {
			return version
		}
	}
	return ""
}
