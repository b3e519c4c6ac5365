// Package awsclient sets up the AWS SDK for callers that cannot wait long.
package awsclient

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/smithy-go/logging"
)

const (
	// maxRetryPause replaces the SDK's 20 s, which is longer than a signature may take.
	maxRetryPause = 250 * time.Millisecond
	// idleConnections covers the calls that a signer or a queue makes at once.
	idleConnections = 64
)

// Settings reads the SDK's usual variables and files. An empty region comes from those too.
//
// No request outlasts timeout. A context is not enough: all callers share one
// refresh of the credentials, which the SDK runs with no deadline.
func Settings(ctx context.Context, region string, timeout time.Duration) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(timeout).
		WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = idleConnections })
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }), // ECS and EKS
	)
	if err != nil {
		return settings, fmt.Errorf("AWS settings: %w", err)
	}
	settings.Retryer = func() aws.Retryer {
		// Callers pace themselves in an outage, and a spent retry quota would hide the cause.
		return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff, o.RateLimiter = maxRetryPause, ratelimit.None })
	}
	return settings, nil
}
