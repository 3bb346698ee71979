// Django and the app share one origin through this proxy, so the site's login covers both.
const django = { target: process.env.DJANGO_URL ?? "http://127.0.0.1:8000", ws: true };

// The login link sets its cookie for 127.0.0.1, which a browser does not send to localhost.
export default { server: { host: "127.0.0.1", proxy: { "/api": django, "/sessions": django } } };
