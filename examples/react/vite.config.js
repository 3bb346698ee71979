// Django and the app share one origin through this proxy, so the site's login covers both.
const django = { target: process.env.DJANGO_URL ?? "http://localhost:8000", ws: true };

export default { server: { proxy: { "/api": django, "/sessions": django } } };
