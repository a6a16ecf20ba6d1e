package sandbox

import (
	"cmp"
	"context"
	"os"
	"syscall"
)

// minio is an S3 server without TLS, addressed by path. User and Password are its keys.
var minio = kind{
	user:    "sandbox",
	install: "conda install minio-server",
	ready:   answersAt("/minio/health/cluster"),
	image: func(spec Spec, s *Server) Image {
		return Image{Name: "quay.io/minio/minio:" + cmp.Or(spec.Version, "RELEASE.2025-01-20T14-49-07Z"), Port: 9000, Env: minioSettings(s), Args: []string{"server", "/data"}}
	},
	program: program{
		name:     "minio",
		shutdown: syscall.SIGTERM, crash: syscall.SIGKILL,
		initialise: func(_ context.Context, p *process) error {
			for key, value := range minioSettings(p.server) {
				p.env = append(p.env, key+"="+value)
			}
			return os.Mkdir(p.data(), 0o700)
		},
		args: func(p *process) ([]string, error) {
			return []string{"server", p.data(), "--address", p.server.Addr(), "--certs-dir", p.dir}, nil
		},
	},
}

func minioSettings(s *Server) map[string]string {
	return map[string]string{
		"MINIO_ROOT_USER": s.User, "MINIO_ROOT_PASSWORD": s.Password,
		"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off",
	}
}
