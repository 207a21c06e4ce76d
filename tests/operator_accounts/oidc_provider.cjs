// A real OpenID Connect provider on loopback. Its development form takes any name, which becomes the subject.
const [port, secret, callback] = process.argv.slice(2);

import(require.resolve("oidc-provider")).then(({ default: Provider }) => {
  const clients = [{ client_id: "caucus", client_secret: secret, redirect_uris: [callback] }];
  const provider = new Provider(`http://127.0.0.1:${port}`, { clients, pkce: { required: () => true } });
  provider.listen(port, "127.0.0.1");
});
