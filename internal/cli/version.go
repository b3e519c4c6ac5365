package cli

import "runtime/debug"

// version is set by the linker in a release.
var version string

// release names this build. Go itself records the version of an installed module or a checkout.
func release() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
