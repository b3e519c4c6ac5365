package signer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/awsclient"
	"github.com/batonrelay/baton/internal/config"
)

// awsKMS asks KMS for each signature.
type awsKMS struct {
	client  *kms.Client
	keyID   string
	address common.Address
}

func openKMS(ctx context.Context, settings *config.AWSKMSSigner) (Signer, error) {
	client, err := newKMSClient(ctx, settings)
	if err != nil {
		return nil, err
	}
	key, err := client.GetPublicKey(ctx, &kms.GetPublicKeyInput{KeyId: &settings.KeyID})
	if err != nil {
		return nil, fmt.Errorf("AWS KMS GetPublicKey: %w", awsCause(err, errUnreadable))
	}
	if key.KeySpec != types.KeySpecEccSecgP256k1 || key.KeyUsage != types.KeyUsageTypeSignVerify {
		return nil, fmt.Errorf("the KMS key is %.32q for %.32q; it must be ECC_SECG_P256K1 for SIGN_VERIFY", key.KeySpec, key.KeyUsage)
	}
	address, err := addressFromDER(key.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("AWS KMS GetPublicKey: %w", err)
	}
	// The reply names the key by its ARN, which unlike an alias cannot be pointed at another.
	return &awsKMS{client: client, keyID: cmp.Or(aws.ToString(key.KeyId), settings.KeyID), address: address}, nil
}

func newKMSClient(ctx context.Context, settings *config.AWSKMSSigner) (*kms.Client, error) {
	shared, err := awsclient.Settings(ctx, settings.Region, openTimeout)
	if err != nil {
		return nil, err
	}
	// Asked for apart, since the SDK has no type of error for missing credentials.
	if _, err := shared.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("AWS credentials: %w", awsCause(err, errors.New("none came from the environment, a profile or a role")))
	}
	return kms.NewFromConfig(shared, func(o *kms.Options) {
		if settings.Endpoint != "" {
			o.BaseEndpoint = &settings.Endpoint
		}
	}), nil
}

func (k *awsKMS) Address() common.Address { return k.address }

func (k *awsKMS) Sign(ctx context.Context, request Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	// KMS signs a digest as it is given, so Keccak-256 can stand in for SHA-256.
	reply, err := k.client.Sign(ctx, &kms.SignInput{
		KeyId: &k.keyID, Message: request.Digest[:], MessageType: types.MessageTypeDigest, SigningAlgorithm: types.SigningAlgorithmSpecEcdsaSha256,
	})
	if err != nil {
		return nil, fmt.Errorf("AWS KMS Sign: %w", awsCause(err, errUnreadable))
	}
	signature, err := signatureFromDER(reply.Signature, request.Digest, k.address)
	if err != nil {
		return nil, fmt.Errorf("AWS KMS Sign: %w", err)
	}
	return signature, nil
}

// awsCause keeps an error's code and drops its text: AWS quotes a request that it
// cannot authenticate, session token and all, and the SDK a credential process's output.
func awsCause(err, otherwise error) error {
	var status int
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = reply.HTTPStatusCode()
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && refusal.ErrorCode() != "UnknownError" {
		if refusal.ErrorCode() == "ThrottlingException" { // which comes as HTTP 400
			status = http.StatusTooManyRequests
		}
		return withStatus(status, fmt.Errorf("refused with %.64q", refusal.ErrorCode()))
	}
	if status >= http.StatusMultipleChoices {
		return withStatus(status, fmt.Errorf("HTTP %d", status))
	}
	return cmp.Or(unreachable(err), otherwise)
}
