package oz

import (
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// PresignedResponse is the fields that OpenZeppelin's clients expect of a Solana
// or a Stellar transaction, beside the common ones.
type PresignedResponse struct {
	Transaction string `json:"transaction,omitempty"`

	SourceAccount  string `json:"source_account,omitempty"`
	Fee            int64  `json:"fee,omitempty"`
	SequenceNumber int64  `json:"sequence_number,omitempty"`
	ResultXDR      string `json:"transaction_result_xdr,omitempty"`
}

func (shown *TransactionResponse) addPresigned(tx *batonv1.Transaction) {
	details := tx.GetPresigned()
	shown.Hash, shown.From = &tx.Hash, orNull(details.GetFrom())
	if tx.NetworkType == config.TypeSolana {
		shown.Signature, shown.PresignedResponse = &tx.Hash, &PresignedResponse{Transaction: details.GetTransaction()}
		return
	}
	shown.PresignedResponse = &PresignedResponse{
		SourceAccount: details.GetFrom(), Fee: details.GetMaxFee(), SequenceNumber: details.GetSequenceNumber(),
		ResultXDR: details.GetLanding().GetResultXdr(),
	}
}
