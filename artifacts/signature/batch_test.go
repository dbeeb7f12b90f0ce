package signature_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/test/testenv"
)

func signBatch(t *testing.T, server *testenv.Server, subjects []ocispec.Descriptor, signer testSigner) error {
	t.Helper()
	client, err := registry.NewClient(registry.Options{})
	testenv.Must(t, err)
	repo, err := client.Repository(server.Host + "/shop")
	testenv.Must(t, err)
	return signature.SignBatch(t.Context(), client.NewBatch(t.Context(), repo, ""), repo, subjects, signer.signer)
}

func pushSubjects(t *testing.T, repo *remote.Repository, count int) []ocispec.Descriptor {
	subjects := make([]ocispec.Descriptor, count)
	for i := range subjects {
		subjects[i] = pushSubject(t, repo, fmt.Sprint("subject", i))
	}
	return subjects
}

func isSimpleTagWrite(r *http.Request, subject ocispec.Descriptor) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, subject.Digest.Encoded()+".sig")
}

func isTagList(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/tags/list") }

func TestSignBatch_NeedsSevenRequestsPerSubject(t *testing.T) {
	forEachRegistry(t, func(t *testing.T, server *testenv.Server) {
		repo := connectWithRetries(t, server)
		// The subjects need two statements.
		subjects := pushSubjects(t, repo, 101)
		signer := newTestSigner(t)
		const maxSharedRequests = 16
		for _, requestsPerSubject := range []int{7, 0} {
			server.ResetRequests()
			testenv.Must(t, signBatch(t, server, subjects, signer))
			if actual, limit := len(server.Requests()), requestsPerSubject*len(subjects)+maxSharedRequests; actual > limit {
				t.Errorf("signing sent %d requests, expected at most %d", actual, limit)
			}
		}
		for _, subject := range subjects {
			signer.requireSignatures(t, bothFormats, repo, subject)
		}
	})
}

func TestSignBatch_KeepsOtherSignersAndSkipsOnlyItsOwnWork(t *testing.T) {
	forEachRegistry(t, func(t *testing.T, server *testenv.Server) {
		repo := connectWithRetries(t, server)
		subjects := pushSubjects(t, repo, registry.MinBatchSize)
		first, concurrent, second := newTestSigner(t), newTestSigner(t), newTestSigner(t)
		// Another signer finishes between the batch's list of the tags and its write of a .sig tag.
		signConcurrently := sync.OnceValue(func() error { return signature.Sign(t.Context(), repo, subjects[0], concurrent.signer) })
		proxy := testenv.Serve(t, server)
		intercept(proxy, func(_ http.ResponseWriter, r *http.Request) bool {
			if isSimpleTagWrite(r, subjects[0]) {
				_ = signConcurrently() // The call below returns its error.
			}
			return false
		})
		testenv.Must(t, signBatch(t, proxy, subjects, first))
		testenv.Must(t, signConcurrently())
		concurrent.requireSignatures(t, bothFormats, repo, subjects[0])

		for _, signer := range []testSigner{second, first} {
			testenv.Must(t, signBatch(t, server, subjects[:2], signer))
		}
		for _, signer := range []testSigner{first, second} {
			server.ResetRequests()
			testenv.Must(t, signBatch(t, server, subjects[:2], signer))
			if requests := server.Requests(); len(requests) > 2 {
				t.Errorf("signing again sent %+v, expected only a list of the tags", requests)
			}
			signer.requireSignatures(t, bothFormats, repo, subjects[0])
		}
		for _, subject := range subjects {
			first.requireSignatures(t, bothFormats, repo, subject)
		}
	})
}

func TestSignBatch_FinishesAfterAnInterruption(t *testing.T) {
	// The lists of the tags are the one of the batch, and one before and one after the shared tags are written.
	for name, failingList := range map[string]int64{"before the shared tags": 2, "after the shared tags": 3} {
		t.Run(name, func(t *testing.T) {
			forEachRegistry(t, func(t *testing.T, server *testenv.Server) {
				repo := connectWithRetries(t, server)
				subjects := pushSubjects(t, repo, registry.MinBatchSize)
				// An empty list is requested twice, which would shift the count.
				testenv.Must(t, repo.Tag(t.Context(), subjects[0], "existing"))
				interrupted, other := newTestSigner(t), newTestSigner(t)
				signWithOther := sync.OnceValue(func() error { return signature.Sign(t.Context(), repo, subjects[0], other.signer) })
				var listCount atomic.Int64
				proxy := testenv.Serve(t, server)
				intercept(proxy, func(w http.ResponseWriter, r *http.Request) bool {
					if isSimpleTagWrite(r, subjects[0]) {
						_ = signWithOther() // The call below returns its error.
					}
					if !isTagList(r) || listCount.Add(1) < failingList {
						return false
					}
					w.WriteHeader(http.StatusBadRequest)
					return true
				})
				if err := signBatch(t, proxy, subjects, interrupted); err == nil {
					t.Fatal("SignBatch succeeded without a list of the tags")
				}
				testenv.Must(t, signWithOther())

				testenv.Must(t, signBatch(t, server, subjects, interrupted))
				other.requireSignatures(t, bothFormats, repo, subjects[0])
				for _, subject := range subjects {
					interrupted.requireSignatures(t, bothFormats, repo, subject)
				}
			})
		})
	}
}

func TestSignBatch_KeepsSignaturesThatAnOutdatedListLacks(t *testing.T) {
	forEachRegistry(t, func(t *testing.T, server *testenv.Server) {
		repo := connectWithRetries(t, server)
		subjects := pushSubjects(t, repo, registry.MinBatchSize)
		earlier, signer := newTestSigner(t), newTestSigner(t)
		testenv.Must(t, signature.Sign(t.Context(), repo, subjects[0], earlier.signer))
		proxy := testenv.Serve(t, server)
		intercept(proxy, func(w http.ResponseWriter, r *http.Request) bool {
			if isTagList(r) {
				_, _ = w.Write([]byte(`{"tags": []}`))
			}
			return isTagList(r)
		})
		testenv.Must(t, signBatch(t, proxy, subjects, signer))
		earlier.requireSignatures(t, bothFormats, repo, subjects[0])
		for _, subject := range subjects {
			signer.requireSignatures(t, bothFormats, repo, subject)
		}
	})
}
