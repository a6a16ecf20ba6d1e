package sandbox

import "cmp"

// Image says how to run a server in a container.
type Image struct {
	Name string
	Port int // inside the container
	Env  map[string]string
	Args []string
}

// Image returns the container that runs the server as spec describes it, without TLS.
func (s *Server) Image(spec Spec) Image {
	image := s.kind.image(spec, s)
	image.Name = cmp.Or(spec.Image, image.Name)
	image.Args = append(append(image.Args, s.kind.flags(spec, "")...), spec.Flags...)
	return image
}

func officialImage(spec Spec, defaultVersion string) string {
	return "docker.io/library/" + spec.Kind + ":" + cmp.Or(spec.Version, defaultVersion)
}
