// Runs in the page: the real client, on real sockets whose traffic a test can disturb.
async () => {
  const RealSocket = WebSocket;
  const net = (window.net = {
    sockets: [],
    sent: [],
    down: false,
    /** How many times a frame is delivered, in each direction. */
    incoming: () => 1,
    outgoing: () => 1,
    drop: () => net.sockets.at(-1).close(),
  });
  window.WebSocket = class extends RealSocket {
    constructor(url, protocols) {
      super(net.down ? url.replace("/ws", "/nowhere") : url, protocols);
      net.sockets.push(this);
      this.addEventListener("message", (event) => {
        event.stopImmediatePropagation();
        for (let n = +net.incoming(JSON.parse(event.data)); n > 0; n--) this.onmessage?.(event);
      });
    }
    send(text) {
      net.sent.push(JSON.parse(text));
      if (net.outgoing(JSON.parse(text))) super.send(text);
    }
  };

  const { ChatClient } = await import("/static/aiui/client.js");
  // Frozen state makes any change in place throw.
  const freeze = (value) => {
    if (Object.isFrozen(value)) return;
    Object.values(Object.freeze(value)).forEach(freeze);
  };
  window.connect = (options) => {
    const client = new ChatClient({ sessionId: "s", ...options });
    client.frames = [];
    client.onFrame((frame) => client.frames.push(frame));
    client.subscribe(freeze);
    return client;
  };
}
