package submitter

import (
	"google.golang.org/grpc"

	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/services/submitter/internal/rest"
)

var _ server.Gateway = (*service)(nil)

func (s *service) Routes(self grpc.ClientConnInterface) server.Routes {
	return rest.New(self, s.env.Config.Relayers)
}
