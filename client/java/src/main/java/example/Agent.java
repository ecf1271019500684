// An agent: asks the sidecar to send an email, and waits to hear what became of it.
//
//   mvn -q compile && java -cp 'target/classes:target/dependency/*' example.Agent
package example;

import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.StatusException;
import io.grpc.stub.MetadataUtils;
import sendlatch.v1.EmailAction;
import sendlatch.v1.GateServiceGrpc;
import sendlatch.v1.GateServiceGrpc.GateServiceBlockingV2Stub;
import sendlatch.v1.Grant;
import sendlatch.v1.Mailbox;
import sendlatch.v1.RequestRequest;
import sendlatch.v1.WatchRequest;

public final class Agent {
  public static void main(String[] arguments) throws StatusException, InterruptedException {
    var token = new Metadata();
    token.put(
        Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER),
        "Bearer " + System.getenv("SENDLATCH_TOKEN"));
    // For a Unix socket or loopback. Anywhere else, use TlsChannelCredentials.
    var channel =
        Grpc.newChannelBuilder(System.getenv("SENDLATCH_TARGET"), InsecureChannelCredentials.create())
            .proxyDetector(address -> null)
            .intercept(MetadataUtils.newAttachHeadersInterceptor(token))
            .build();
    try {
      var gate = GateServiceGrpc.newBlockingV2Stub(channel);
      var email =
          EmailAction.newBuilder()
              .setTask("weekly-summary")
              .setSender(Mailbox.newBuilder().setName("Bot").setAddress("bot@acme.example"))
              .addTo(Mailbox.newBuilder().setAddress("team@acme.example"))
              .setSubject("From Java")
              .setText("All green.");
      var asked = gate.request(RequestRequest.newBuilder().setAction(email).setSend(true).build());
      var grant = settled(gate, asked.getGrant().getId());
      System.out.println(grant.getState() + " " + grant.getReason());
    } finally {
      channel.shutdownNow();
    }
  }

  private static Grant settled(GateServiceBlockingV2Stub gate, String grantId)
      throws StatusException, InterruptedException {
    var watch = gate.watch(WatchRequest.newBuilder().setGrantId(grantId).build());
    try {
      while (true) {
        var grant = watch.read().getGrants(0);
        switch (grant.getState()) {
          case STATE_PENDING, STATE_APPROVED, STATE_CONSUMED -> {}
          case STATE_SUPERSEDED -> {
            return settled(gate, grant.getSupersededBy());
          }
          default -> {
            return grant;
          }
        }
      }
    } finally {
      watch.cancel("The grant has settled.", null);
    }
  }
}
