package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/nats-io/nats.go"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/wire"
)

const (
	// maxInline is the longest blob that stays in its record, which is written
	// several times and held in memory while it is live.
	maxInline = 2 << 10
	// chunkSize fits a NATS message, which holds 1 MiB.
	chunkSize = 512 << 10
)

// spill moves a record's long blobs out of it, into the messages that it returns.
func spill(tx *record.Record) (chunks []*nats.Msg) {
	for _, blob := range tx.Blobs() {
		data := blob.Inline
		if len(data) <= maxInline {
			continue
		}
		blob.Inline, blob.Digest, blob.Size = nil, crypto.Keccak256(data), uint64(len(data))
		for i, chunk := range slices.Collect(slices.Chunk(data, chunkSize)) {
			chunks = append(chunks, &nats.Msg{Subject: chunkSubject(tx.Id, blob.Digest, i), Data: chunk})
		}
	}
	return chunks
}

// Load returns the bytes of one of a record's blobs.
func (s *Store) Load(ctx context.Context, id string, blob *record.Blob) ([]byte, error) {
	if blob.GetDigest() == nil {
		return blob.GetInline(), nil
	}
	var data []byte
	for i := 0; uint64(i)*chunkSize < blob.Size; i++ {
		chunk, err := s.last(ctx, chunkSubject(id, blob.Digest, i))
		if errors.Is(err, ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		data = append(data, chunk.Data...)
	}
	if !blob.Holds(data) {
		return nil, fmt.Errorf("%w data of transaction %s: it is missing or does not match its digest", wire.ErrUndecodable, id)
	}
	return data, nil
}
