// A real OpenID Connect provider for the tests: node server.js PORT REDIRECT_URI STATE_FILE
// The file is read at each use. Its `people` are claims by subject, and `forged` replaces claims of each ID token.
import { generateKeyPairSync, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, redirectUri, file] = process.argv.slice(2);
const state = () => JSON.parse(readFileSync(file));
const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const key = newKey();

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "rimscreen", client_secret: "s3cret+of/the:client", redirect_uris: [redirectUri] }],
  jwks: { keys: [key.export({ format: "jwk" })] },
  cookies: { keys: ["for the tests"] },
  claims: { profile: ["name", "preferred_username", "groups", "realm"] },
  features: { devInteractions: { enabled: false } }, // its pages load a font from elsewhere
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...state().people[sub] }) }),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const { who } = context.query;
  if (!who) return (context.body = '<html><form><label>Staff number <input name="who"></label><button>Sign in</button></form>');
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId: who, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: who }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.use(async (context, next) => {
  await next();
  const { forged, stranger } = state();
  if (!forged || !context.body?.id_token) return;
  const [header, payload] = context.body.id_token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...forged };
  const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  context.body.id_token = `${signed}.${sign("sha256", Buffer.from(signed), stranger ? newKey() : key).toString("base64url")}`;
});

provider.listen(port, "127.0.0.1");
