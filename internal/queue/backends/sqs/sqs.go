// Package sqs carries checks on standard queues of Amazon SQS. A check's delay is its visibility
// timeout, in whole seconds. SQS takes only text, so a body is in base64.
package sqs

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/batonrelay/baton/internal/awsclient"
	"github.com/batonrelay/baton/internal/queue"
)

const (
	// batchSize is the most messages that SQS takes or gives in one call.
	batchSize = 10
	// parallel is how many calls of one kind are under way at once.
	parallel = 16
	// retention is the longest that SQS allows.
	retention = 14 * 24 * time.Hour
)

type backend struct {
	client *sqs.Client
	urls   sync.Map // by name
}

// Open takes sqs:// or sqs://region. The rest comes from the SDK's usual variables and files.
func Open(u *url.URL) (queue.Backend, error) {
	if u.User != nil || strings.ContainsAny(u.Host, ".:") || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return nil, errors.New("write sqs:// or sqs://REGION, with ?prefix= at most; credentials and AWS_ENDPOINT_URL_SQS come from the environment")
	}
	shared, err := awsclient.Settings(context.Background(), u.Host, pollTimeout)
	if err != nil {
		return nil, err
	} else if shared.Region == "" {
		return nil, errors.New("name a region, as sqs://eu-west-1 or in AWS_REGION")
	}
	u.Host = shared.Region
	shared.Credentials = discreet{shared.Credentials}
	return &backend{client: sqs.NewFromConfig(shared)}, nil
}

func (*backend) Close() {}

// locate returns a queue's URL, and creates the queue if it is missing.
func (b *backend) locate(ctx context.Context, name string) (*string, error) {
	if known, ok := b.urls.Load(name); ok {
		return known.(*string), nil
	}
	found, err := b.client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &name})
	if err == nil {
		b.urls.Store(name, found.QueueUrl)
		return found.QueueUrl, nil
	} else if !missing(err) {
		return nil, b.explain("GetQueueUrl", name, err)
	}
	created, err := b.client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &name, Attributes: map[string]string{
		string(types.QueueAttributeNameMessageRetentionPeriod): fmt.Sprint(seconds(retention)),
	}})
	if err != nil {
		return nil, b.explain("CreateQueue", name, err)
	}
	b.urls.Store(name, created.QueueUrl)
	return created.QueueUrl, nil
}

func (b *backend) Publish(ctx context.Context, name string, messages []queue.Message) error {
	address, err := b.locate(ctx, name)
	if err != nil {
		return err
	}
	return inBatches(messages, func(part []queue.Message) error {
		request := &sqs.SendMessageBatchInput{QueueUrl: address}
		for i, m := range part {
			request.Entries = append(request.Entries, types.SendMessageBatchRequestEntry{
				Id: entryID(i), MessageBody: aws.String(base64.StdEncoding.EncodeToString(m.Body)), DelaySeconds: seconds(m.Delay),
			})
		}
		response, err := b.client.SendMessageBatch(ctx, request)
		if err == nil {
			err = firstFailure(response.Failed)
		}
		return b.explain("SendMessage", name, err)
	})
}

func inBatches[T any](items []T, call func([]T) error) error {
	var calls errgroup.Group
	calls.SetLimit(parallel)
	for part := range slices.Chunk(items, batchSize) {
		calls.Go(func() error { return call(part) })
	}
	return calls.Wait()
}

func entryID(i int) *string { return aws.String(strconv.Itoa(i)) }

func seconds(d time.Duration) int32 { return int32(d / time.Second) }
