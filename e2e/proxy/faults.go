package proxy

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// Send is the method that broadcasts.
const Send = "eth_sendRawTransaction"

// Result is a reply that holds a value.
func Result(value any) Reply {
	data, _ := json.Marshal(value)
	return Reply{Result: data}
}

// Refusal is a reply that holds an error.
func Refusal(message string) Reply { return Reply{Error: &Error{Code: -32000, Message: message}} }

// Answer gives a fixed reply without asking the node.
func Answer(reply Reply) Fault { return func(Call, Node) Reply { return reply } }

// Missing answers as a provider that lacks the method.
func Missing(call Call, _ Node) Reply {
	return Reply{Error: &Error{Code: -32601, Message: "the method " + call.Method + " does not exist/is not available"}}
}

// LoseReply lets the node handle the call, and then drops the connection.
func LoseReply(call Call, node Node) Reply {
	node(call)
	return Reply{Lost: true}
}

// Swallow answers that a transaction was taken, and does not pass it on.
func Swallow(call Call, _ Node) Reply { return Result(call.Transaction().Hash()) }

// On limits a fault to some methods, separated by spaces.
func On(methods string, fault Fault) Fault {
	return When(func(call Call) bool { return slices.Contains(strings.Fields(methods), call.Method) }, fault)
}

// When limits a fault to the calls that match.
func When(match func(Call) bool, fault Fault) Fault {
	return func(call Call, node Node) Reply {
		if match(call) {
			return fault(call, node)
		}
		return node(call)
	}
}

// Times limits a fault to its first n calls.
func Times(n int64, fault Fault) Fault {
	var count atomic.Int64
	return When(func(Call) bool { return count.Add(1) <= n }, fault)
}

// Every limits a fault to each nth call.
func Every(n int64, fault Fault) Fault {
	var count atomic.Int64
	return When(func(Call) bool { return count.Add(1)%n == 0 }, fault)
}

// Edit changes the node's answer, if it is an object.
func Edit(change func(object map[string]any)) Fault {
	return func(call Call, node Node) Reply {
		reply := node(call)
		var object map[string]any
		if json.Unmarshal(reply.Result, &object) != nil || object == nil {
			return reply
		}
		change(object)
		return Result(object)
	}
}

// Lag answers reads as a node would that is some blocks behind.
func Lag(blocks uint64) Fault {
	return func(call Call, node Node) Reply {
		var head hexutil.Uint64
		_ = json.Unmarshal(node(Call{Version: "2.0", ID: call.ID, Method: "eth_blockNumber"}).Result, &head)
		head -= min(head, hexutil.Uint64(blocks))

		switch call.Method {
		case "eth_blockNumber":
			return Result(head)
		case "eth_getBlockByNumber":
			return asOf(call, 0, head, node, Result(nil))
		case "eth_getTransactionCount", "eth_getBalance":
			return asOf(call, 1, head, node, Refusal("header not found"))
		case "eth_getTransactionReceipt":
			reply := node(call)
			var receipt struct{ BlockNumber hexutil.Uint64 }
			if json.Unmarshal(reply.Result, &receipt) == nil && receipt.BlockNumber > head {
				return Result(nil)
			}
			return reply
		default:
			return node(call)
		}
	}
}

func asOf(call Call, param int, head hexutil.Uint64, node Node, beyond Reply) Reply {
	var number hexutil.Uint64
	if json.Unmarshal(call.Params[param], &number) != nil { // a tag
		call.Params = slices.Clone(call.Params)
		call.Params[param] = Result(head).Result
	} else if number > head {
		return beyond
	}
	return node(call)
}

// Status answers every request with an HTTP status, and headers as name and value.
func Status(code int, headers ...string) Gate {
	return func(w http.ResponseWriter, _ *http.Request, _ []Call) bool {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
		return true
	}
}

// Down is an endpoint whose load balancer has nothing behind it.
var Down = Status(http.StatusBadGateway)

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ []Call) bool {
	<-r.Context().Done()
	return true
}

// Transaction decodes the transaction of a broadcast.
func (c Call) Transaction() *types.Transaction {
	var raw hexutil.Bytes
	tx := new(types.Transaction)
	if json.Unmarshal(c.Params[0], &raw) != nil || tx.UnmarshalBinary(raw) != nil {
		panic("a broadcast that is no transaction")
	}
	return tx
}
